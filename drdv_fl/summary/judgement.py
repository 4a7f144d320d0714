"""What leaves a party under Data-OOB: its sealed learners, and then its judgement of everyone's."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from drdv_fl.identity.documents import ClassName, Hex32, Name, Record
from drdv_fl.limits import MAX_BAGGED_PARTIES, MAX_JUDGED_ROWS, MAX_OUTPUTS, MAX_ROWS


@dataclass(frozen=True)
class SealedLearners:
    """A party's ensemble, which only the holders of the consortium secret can open."""

    sealed: bytes


class JudgementLayout(Record):
    relay: Hex32  # a hash of the learners that the server handed on, which must be the same for every judge
    models: tuple[Name, ...] = Field(min_length=1, max_length=MAX_BAGGED_PARTIES)  # the parties whose learners ran
    inputs: int
    outputs: int = Field(ge=1, le=MAX_OUTPUTS)
    classes: tuple[ClassName, ...] | None
    rows: int = Field(ge=1, le=MAX_ROWS)
    repeats: float = Field(ge=1, le=MAX_ROWS)
    dimensions: float = Field(ge=1, le=MAX_OUTPUTS + 1)  # the effective number of independent label columns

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

    layout: JudgementLayout
    gram: NDArray[np.float64]
    means: NDArray[np.float64]
    tally: NDArray[np.int32]
