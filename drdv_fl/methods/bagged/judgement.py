"""What leaves a party under Data-OOB: its sealed learners, and then its judgement of everyone's."""

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from drdv_fl.definitions.limits import MAX_BAGGED_PARTIES, MAX_ENSEMBLE_BYTES, MAX_JUDGED_ROWS, MAX_OUTPUTS, MAX_ROWS
from drdv_fl.replies.content import TALLY_BYTES, Source, classes_fit, describe_rows, join_arrays, split_arrays
from drdv_fl.storage.documents import ClassName, Hex32, Name, Record

SEAL_BYTES = 64  # room for the nonce and the tag


class LearnersLayout(Record):
    sealed_bytes: int


@dataclass(frozen=True)
class SealedLearners:
    """A party's ensemble, which only the holders of the consortium secret can open."""

    NAME: ClassVar[str] = "learners"
    VERSIONS: ClassVar[tuple[int, ...]] = (1,)
    LAYOUT: ClassVar[type[Record]] = LearnersLayout
    MAX_BYTES: ClassVar[int] = MAX_ENSEMBLE_BYTES + SEAL_BYTES

    sealed: bytes

    def to_wire(self) -> tuple[LearnersLayout, bytes]:
        return LearnersLayout(sealed_bytes=len(self.sealed)), self.sealed

    @classmethod
    def from_wire(cls, layout: LearnersLayout, arrays: memoryview) -> Self | None:
        return cls(bytes(arrays)) if len(arrays) == layout.sealed_bytes else None

    def describe(self) -> list[str]:
        return [
            f"Its fitted learners and class names, sealed: {len(self.sealed):,} bytes",
            "Every member can open them, and so see each split and each leaf's value. Nobody else can.",
        ]


class JudgementLayout(Record):
    relay: Hex32  # a hash of the learners that the server handed on, which must be the same for every judge
    models: tuple[Name, ...] = Field(min_length=1, max_length=MAX_BAGGED_PARTIES)  # the parties whose learners ran
    inputs: int
    outputs: int = Field(ge=1, le=MAX_OUTPUTS)
    classes: tuple[ClassName, ...] | None
    rows: int = Field(ge=1, le=MAX_ROWS)  # one for each patient
    repeats: float = Field(ge=1, le=MAX_ROWS)
    dimensions: float = Field(ge=1, le=MAX_OUTPUTS + 1)  # the effective number of independent label columns
    source: Source | None = None  # this and the next are from version 2
    outcome: Literal["survival"] | None = None

    @property
    def judged(self) -> int:
        return min(self.rows, MAX_JUDGED_ROWS)


@dataclass(frozen=True)
class Judgement:
    """The moments, over a judge's rows, of each party's mean prediction and, last, of the labels.

    Attributes
    ----------
    gram : float64 array of shape (models + 1, models + 1)
        Their covariances, summed over the outputs. The judge's own predictions are out of bag.
    means : float64 array of shape (models + 1, outputs)
    tally : int32 array
        As in a summary.
    """

    NAME: ClassVar[str] = "judgement"
    VERSIONS: ClassVar[tuple[int, ...]] = (1, 2)
    LAYOUT: ClassVar[type[Record]] = JudgementLayout
    MAX_BYTES: ClassVar[int] = TALLY_BYTES + 8 * (MAX_BAGGED_PARTIES + 1) * (MAX_BAGGED_PARTIES + 1 + MAX_OUTPUTS)

    layout: JudgementLayout
    gram: NDArray[np.float64]
    means: NDArray[np.float64]
    tally: NDArray[np.int32]

    def to_wire(self) -> tuple[JudgementLayout, bytes]:
        return self.layout, join_arrays(self.tally, np.hstack([self.gram, self.means]))

    @classmethod
    def from_wire(cls, layout: JudgementLayout, arrays: memoryview) -> Self | None:
        width = len(layout.models) + 1
        parts = split_arrays(arrays, width * (width + layout.outputs))
        distinct = len(set(layout.models)) == len(layout.models)
        if parts is None or not distinct or not classes_fit(layout.classes, layout.outputs, layout.outcome):
            return None
        tally, numbers = parts
        gram, means = np.hsplit(numbers.reshape(width, -1), [width])
        return cls(layout, gram, means, tally)

    def describe(self) -> list[str]:
        layout = self.layout
        # It holds only the sum of the label columns' variances.
        spreads = [float(self.gram[-1, -1] / layout.outputs) ** 0.5] * layout.outputs
        return [
            *describe_rows(layout.rows, layout.source, layout, self.means[-1].tolist(), spreads),
            f"Input columns: {layout.inputs:,}. How often a row seems to occur: {layout.repeats:.2f} times",
            f"The parties whose learners it ran: {', '.join(layout.models)}",
            f"Means and covariances of their predictions and the labels: {self.gram.size + self.means.size:,} numbers",
        ]
