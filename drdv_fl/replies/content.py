"""What a reply can hold: a description in JSON, and little-endian arrays."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import TALLY_CELLS
from drdv_fl.storage.documents import Record

KIND_PREFIX = "drdv-fl "
TALLY_BYTES = 4 * TALLY_CELLS


class Content(Protocol):
    """Something that a party sends. Its class is called the reply's *form*.

    Attributes
    ----------
    NAME, VERSION
        Of the stored format. The name is also that of the step in which the server asks for it.
    LAYOUT
        The description, which is validated before any array is read.
    MAX_BYTES
        The most that its arrays may take.
    """

    NAME: ClassVar[str]
    VERSION: ClassVar[int]
    LAYOUT: ClassVar[type[Record]]
    MAX_BYTES: ClassVar[int]

    def to_wire(self) -> tuple[Record, bytes]:
        """Its description and its arrays."""

    @classmethod
    def from_wire(cls, layout: Any, arrays: memoryview) -> Self | None:
        """The inverse of `to_wire`, or None if the arrays do not fit their description."""

    def describe(self) -> list[str]:
        """All that it discloses, in lines for the person who decides whether it may leave the site."""


C = TypeVar("C", bound=Content)


def join_arrays(tally: NDArray[np.int32], numbers: NDArray[np.float64]) -> bytes:
    """A tally, (TALLY_CELLS,), followed by `numbers` of any shape, row by row."""
    return tally.astype("<i4").tobytes() + numbers.astype("<f8", copy=False).tobytes()


def split_arrays(arrays: memoryview, count: int) -> tuple[NDArray[np.int32], NDArray[np.float64]] | None:
    """The inverse of `join_arrays`, without a copy. It is None unless there are `count` numbers."""
    if len(arrays) != TALLY_BYTES + 8 * count:
        return None
    return np.frombuffer(arrays[:TALLY_BYTES], dtype="<i4"), np.frombuffer(arrays[TALLY_BYTES:], dtype="<f8")


def classes_fit(classes: tuple[str, ...] | None, outputs: int) -> bool:
    """Whether there is no class, or one with a name of its own for each label column."""
    return classes is None or len(set(classes)) == len(classes) == outputs


def describe_rows(
    rows: int, classes: tuple[str, ...] | None, means: Sequence[float], spreads: Sequence[float]
) -> list[str]:
    """What a reply discloses of a party's rows, from the mean and the standard deviation of each label column."""
    if classes is None:
        labels = [f"mean {mean:.6g}, standard deviation {x:.6g}" for mean, x in zip(means, spreads, strict=True)]
    else:
        labels = [f"{name!r} in {rows * mean:,.0f} rows" for name, mean in zip(classes, means, strict=True)]
    return [
        f"Rows: {rows:,}",
        f"Labels: {'; '.join(labels)}",
        f"A keyed tally of the rows, which shows how many another party has too: {TALLY_CELLS:,} counts",
    ]
