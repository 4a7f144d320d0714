"""Each kind of reply as a description and little-endian arrays, and back."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from pydantic import Field

from drdv_fl.identity.documents import ClassName, Hex32, Record
from drdv_fl.limits import MAX_BAGGED_PARTIES, MAX_ENSEMBLE_BYTES, MAX_FEATURES, MAX_OUTPUTS, MIN_FEATURES, TALLY_CELLS
from drdv_fl.summary.judgement import Judgement, JudgementLayout, SealedLearners
from drdv_fl.summary.summary import Summary, triangle

TALLY_BYTES = 4 * TALLY_CELLS

Content = Summary | SealedLearners | Judgement
C = TypeVar("C", bound=Content)


class SummaryLayout(Record):
    features: int = Field(ge=MIN_FEATURES, le=MAX_FEATURES)
    outputs: int = Field(ge=1, le=MAX_OUTPUTS)
    classes: tuple[ClassName, ...] | None
    recipe: Hex32


class LearnersLayout(Record):
    sealed_bytes: int


Layout = SummaryLayout | LearnersLayout | JudgementLayout


@dataclass(frozen=True)
class Form(Generic[C]):
    kind: str
    version: int
    layout: type[Layout]
    max_bytes: int  # of the arrays
    write: Callable[[C], tuple[Layout, bytes]]
    read: Callable[[Any, memoryview], C | None]  # None if the arrays do not fit their layout


def _write_summary(summary: Summary) -> tuple[Layout, bytes]:
    layout = SummaryLayout.model_validate(summary, from_attributes=True)
    return layout, _joined(summary.tally, summary.packed.numpy())


def _read_summary(layout: SummaryLayout, arrays: memoryview) -> Summary | None:
    if not _fits(layout, arrays, triangle(layout.features + 1 + layout.outputs)):
        return None
    tally, packed = _parted(arrays)
    with warnings.catch_warnings(action="ignore"):  # that the bytes are read-only
        return Summary(torch.from_numpy(packed), tally=tally, **dict(layout))


def _write_judgement(judgement: Judgement) -> tuple[Layout, bytes]:
    return judgement.layout, _joined(judgement.tally, np.hstack([judgement.gram, judgement.means]))


def _read_judgement(layout: JudgementLayout, arrays: memoryview) -> Judgement | None:
    width = len(layout.models) + 1
    if not _fits(layout, arrays, width * (width + layout.outputs)) or len(set(layout.models)) < len(layout.models):
        return None
    tally, numbers = _parted(arrays)
    gram, means = np.hsplit(numbers.reshape(width, -1), [width])
    return Judgement(layout, gram, means, tally)


def _fits(layout: SummaryLayout | JudgementLayout, arrays: memoryview, numbers: int) -> bool:
    classes_fit = layout.classes is None or len(set(layout.classes)) == len(layout.classes) == layout.outputs
    return classes_fit and len(arrays) == TALLY_BYTES + 8 * numbers


def _joined(tally: Any, numbers: Any) -> bytes:
    return bytes(tally.astype("<i4").tobytes() + numbers.astype("<f8", copy=False).tobytes())


def _parted(arrays: memoryview) -> tuple[Any, Any]:
    return np.frombuffer(arrays[:TALLY_BYTES], dtype="<i4"), np.frombuffer(arrays[TALLY_BYTES:], dtype="<f8")


SUMMARY = Form[Summary](
    "drdv-fl summary",
    2,
    SummaryLayout,
    TALLY_BYTES + 8 * triangle(MAX_FEATURES + 1 + MAX_OUTPUTS),
    _write_summary,
    _read_summary,
)
LEARNERS = Form[SealedLearners](
    "drdv-fl learners",
    1,
    LearnersLayout,
    MAX_ENSEMBLE_BYTES + 64,
    lambda learners: (LearnersLayout(sealed_bytes=len(learners.sealed)), learners.sealed),
    lambda layout, arrays: SealedLearners(bytes(arrays)) if len(arrays) == layout.sealed_bytes else None,
)
JUDGEMENT = Form[Judgement](
    "drdv-fl judgement",
    1,
    JudgementLayout,
    TALLY_BYTES + 8 * (MAX_BAGGED_PARTIES + 1) * (MAX_BAGGED_PARTIES + 1 + MAX_OUTPUTS),
    _write_judgement,
    _read_judgement,
)
FORMS: dict[type, Form[Any]] = {Summary: SUMMARY, SealedLearners: LEARNERS, Judgement: JUDGEMENT}
