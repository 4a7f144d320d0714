"""What a reply can hold: a description in JSON, and little-endian arrays."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from drdv_fl.definitions.limits import MAX_NAME_LENGTH, MAX_ROWS, TALLY_CELLS, Kind
from drdv_fl.storage.documents import ClassName, Record
from drdv_fl.tables.arrays import TableArrays

if TYPE_CHECKING:
    from drdv_fl.outcomes.protocols import LabelLayout
    from drdv_fl.patients.tally import Tally

KIND_PREFIX = "drdv-fl "
TALLY_BYTES = 4 * TALLY_CELLS
MAX_LACKING = 50
LABEL_WORDS = {None: "Labels", "survival": "Martingale residuals, without times", "positions": "Labels of positions"}


class Source(Record):
    """The rows in which a site counted the patients of its reply."""

    rows: int = Field(ge=1, le=MAX_ROWS)
    distinct: int = Field(ge=1, le=MAX_ROWS)  # those in the tally, which counts the copies of a patient's row once
    lacking: tuple[ClassName, ...] = Field(default=(), max_length=MAX_LACKING)  # columns of the schema

    @classmethod
    def of(cls, tally: "Tally", data: object) -> "Source":
        """From the `tally` of the rows that were used, and the `data` that the site's loader returned."""
        lacking = data.lacking if isinstance(data, TableArrays) else ()
        names = tuple(name[:MAX_NAME_LENGTH] for name in lacking[:MAX_LACKING])
        return cls(rows=tally.rows, distinct=tally.distinct, lacking=names)

    @classmethod
    def or_plain(cls, source: "Source | None", patients: float) -> "Source":
        """A reply of an earlier version has no source, and each of its rows counted as a patient."""
        return source or cls(rows=round(patients), distinct=round(patients))

    def holds(self, patients: float) -> bool:
        """Whether that many patients can be in these rows."""
        return patients <= self.distinct <= self.rows


class Content(Protocol):
    """Something that a party sends. Its class is called the reply's *form*.

    Attributes
    ----------
    NAME, VERSIONS
        Of the stored format. The name is also that of the step in which the server asks for it. All the versions are
        read, and the last is written.
    LAYOUT
        The description, which is validated before any array is read.
    MAX_BYTES
        The most that its arrays may take.
    """

    NAME: ClassVar[str]
    VERSIONS: ClassVar[tuple[int, ...]]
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


def classes_fit(classes: tuple[str, ...] | None, outputs: int, outcome: Kind | None = None) -> bool:
    """Whether there is no class, or one with a name of its own for each label column and no other kind of `outcome`."""
    return classes is None or (outcome is None and len(set(classes)) == len(classes) == outputs)


def describe_rows(
    patients: int,
    source: Source | None,
    layout: "LabelLayout",
    means: Sequence[float],
    spreads: Sequence[float],
) -> list[str]:
    """What a reply discloses of a party's rows, from the mean and the standard deviation of each label column."""
    classes = layout.classes
    if classes is None:
        labels = [f"mean {mean:.6g}, standard deviation {x:.6g}" for mean, x in zip(means, spreads, strict=True)]
    else:
        labels = [f"{name!r} in {patients * x:,.0f} patients" for name, x in zip(classes, means, strict=True)]
    source = Source.or_plain(source, patients)
    return [
        f"Patients: {patients:,}. Rows: {source.rows:,}, or {source.distinct:,} without copies",
        *(f"Its table lacks the column {name!r}" for name in source.lacking),
        f"{LABEL_WORDS[layout.outcome]}: {'; '.join(labels)}",
        f"A keyed tally of the rows, which shows how many another party has too: {TALLY_CELLS:,} counts",
    ]
