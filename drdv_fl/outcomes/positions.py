"""A class for each position of a row: the pixels or voxels of a mask, or the next tokens of a document.

Each row is one patient. `SAMPLES` of its positions stand for it, each with the features of that position and its label.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_OUTPUTS, MIN_CLASS_ROWS, Kind, Task
from drdv_fl.features.inputs import Inputs
from drdv_fl.numerics.randomness import keyed_words
from drdv_fl.outcomes.outcome import Labels
from drdv_fl.outcomes.regression import Regression, RegressionReply
from drdv_fl.patients.batches import Batch
from drdv_fl.patients.census import too_few
from drdv_fl.patients.hashing import GOLDEN, row_hashes

SAMPLES = 64
OBSERVATIONS = 16  # a row's samples are alike, so the server takes them for this many independent ones
COLUMNS = 32  # with more classes than fit in these, each class has a random code of this length
VOID = 255  # masks mark a pixel without a label with this, and any labels with a negative number


class Positions(Regression):
    """All the columns share one scale, since a rare structure's alone would be mostly noise."""

    def label_scales(self, labels: Labels) -> Tensor:
        return torch.where(labels.variances > 0, labels.variances.sum(1, keepdim=True).rsqrt(), 0)


@dataclass(frozen=True)
class PositionsReply(RegressionReply):
    """The `ReplyLabels` of sampled positions."""

    has_unit = False
    observations = OBSERVATIONS

    @property
    def signature(self) -> tuple[str, int]:
        return "positions", self.columns


@dataclass(frozen=True)
class Grid:
    """How a party's labels line up with its model's output.

    Attributes
    ----------
    axes : int
        Of the positions: 1 for tokens, 2 for pixels, and 3 for voxels.
    classes : int
    channels : bool
        Whether the labels have an axis before those, with one entry or one for each class.
    """

    axes: int
    classes: int
    channels: bool

    @staticmethod
    def may_fit(labels: NDArray[Any], task: Task | None) -> bool:
        """Whether such labels could be a class for each position, as far as the model need not be asked."""
        if task in ("regression", "survival") or labels.dtype.kind not in "biuf" or labels[0].size < 2:
            return False
        if labels.dtype.kind != "f":
            return True
        # A short series of floats is regression. A mask may have been resized, and so have soft edges.
        is_image = sum(size > 1 for size in labels.shape[1:]) > 1 or labels[0].size > MAX_OUTPUTS
        return is_image and bool(not (labels % 1).any() or 0 <= labels.min() <= labels.max() <= 1)

    @classmethod
    def of(cls, labels: Sequence[int], output: Sequence[int]) -> "Grid | None":
        """From the shapes of one row's labels and output. It is None unless the output has positions too."""
        if len(output) < 2 or len(output) - len(labels) not in (0, 1):
            return None
        if len(output) > len(labels):
            classes_last = tuple(output[:-1]) == tuple(labels)
            return cls(len(labels), max(2, output[-1 if classes_last else 0]), channels=False)
        if len(labels) == 2 and labels[0] > 1:
            return cls(2, 2, channels=False)
        return cls(len(labels) - 1, max(2, output[0]) if labels[0] == 1 else labels[0] + 1, channels=True)

    def numbered(self, batch: Batch) -> Batch:
        """With labels of shape (rows, *positions): 0 where there is none, and else 1 plus the class.

        A row without any label is left out.
        """
        labels = batch.labels
        if labels.ndim != 1 + self.channels + self.axes or not np.isfinite(labels).all():
            raise PartyError(Flag.BAD_LABELS, f"Every batch needs finite labels with {self.axes} axes of positions.")
        classes = (labels.round() if labels.dtype.kind == "f" else labels).astype(np.int32)
        if self.channels and classes.shape[1] > 1:  # the last channel that is set counts
            numbers = np.arange(1, classes.shape[1] + 1, dtype=np.int32).reshape(-1, *[1] * self.axes)
            classes = ((classes > 0) * numbers).max(1)
        elif self.channels:
            classes = classes[:, 0]
        if self.axes == 1:
            classes = _next_tokens(classes, batch.rows)
        if 2 < self.classes <= VOID:
            classes[classes == VOID] = -1
        if classes.max() >= self.classes:
            raise PartyError(
                Flag.BAD_LABELS,
                f"A label is {classes.max()}, but the model has the classes 0 to {self.classes - 1}. Give a position "
                "that has no label a negative number.",
            )
        numbered = batch._replace(labels=classes.clip(min=-1) + 1)
        return numbered.select(np.flatnonzero(numbered.labels.reshape(len(labels), -1).any(1)))


def _next_tokens(labels: NDArray[np.int32], rows: Inputs) -> NDArray[np.int32]:
    """Labels that repeat the input are moved one place, as Hugging Face's language models do. Padding has no label."""
    tokens = {
        key: tensor.numpy(force=True)
        for key, tensor in zip(rows.keys or range(len(rows.tensors)), rows.tensors, strict=True)
        if tensor.shape == labels.shape and not tensor.is_floating_point()
    }
    labels = np.where(tokens.pop("attention_mask", True), labels, -1)
    moved = np.pad(labels[:, 1:], ((0, 0), (0, 1)), constant_values=-1)
    for given in tokens.values():
        repeats_input = ((labels == given) | (labels < 0)).all(1, keepdims=True)
        labels = np.where(repeats_input, moved, labels)
    return labels


class PositionColumns:
    """Like `LabelColumns`, for labels that `Grid.numbered` gave. `key` draws the codes of many classes."""

    has_classes = False
    needs_all = False
    outcome: Kind | None = "positions"

    def __init__(self, classes: int, key: bytes) -> None:
        self._classes = classes
        self._key = key
        self._coded = classes - 1 > COLUMNS
        self._patients = np.zeros(1 if self._coded else classes)  # with each class among their samples

    def keys(self, labels: NDArray[Any]) -> NDArray[np.uint64]:
        return row_hashes(torch.from_numpy(labels), b"positions")

    def settle(self, labels: NDArray[Any], weights: NDArray[np.float64]) -> None:
        """Nothing depends on the other rows."""

    def sample(self, labels: NDArray[Any]) -> NDArray[np.intp]:
        """The flat positions that stand for each row, (rows, SAMPLES).

        Each class of a mask gets equally many, or a small lesion would seldom be hit. The positions are spread evenly
        over a row's own labels, and so do not depend on its batch or its padding.
        """
        offsets = np.arange(1, SAMPLES + 1, dtype=np.uint64) * GOLDEN / 2.0**64
        marks = (np.arange(SAMPLES) + offsets) / SAMPLES
        places = []
        for row in labels.reshape(len(labels), -1):
            chances = (row > 0) if self._coded else np.append(0, 1 / np.bincount(row)[1:].clip(min=1))[row]
            running = chances.cumsum()
            places.append(running.searchsorted(marks * running[-1], "right"))
        return np.stack(places)

    def add(self, labels: NDArray[Any], weights: NDArray[np.float64]) -> Tensor:
        """The columns, (rows * SAMPLES, columns), of the `labels` at the samples, (rows, SAMPLES)."""
        if not self._coded:
            self._patients += weights @ (labels[:, :, None] == np.arange(1, self._classes + 1)).any(1)
        return torch.from_numpy(self._columns[labels.ravel() - 1].astype(np.float64))

    def finish(self) -> tuple[None, list[int]]:
        # Class 0 has no column, so a withheld class passes for it. That needs enough patients who really have it.
        if not self._coded and too_few(self._patients[0]) and (self.rare() or self._patients[0]):
            raise PartyError(
                Flag.TOO_FEW_CASES,
                f"Fewer than {MIN_CLASS_ROWS} patients have one of the classes, and the others would give it away.",
            )
        return None, list(range(self._columns.shape[1]))

    def rare(self) -> dict[int, float]:
        return dict.fromkeys(np.flatnonzero(too_few(self._patients[1:]) & (self._patients[1:] > 0)).tolist(), 0.0)

    def matrix(self, labels: NDArray[Any]) -> Tensor:
        raise PartyError(Flag.BAD_LABELS, "A label for each position has no matrix with one line a row.")

    @cached_property
    def _columns(self) -> NDArray[np.int8]:
        """Of each class, (classes, columns). Random signs keep the inner products of one-hot labels on average."""
        if not self._coded:
            return np.eye(self._classes, dtype=np.int8)[:, 1:]
        bits = keyed_words(self._key, "classes", self._classes)[:, None] >> np.arange(COLUMNS, dtype=np.uint64)
        return (bits & 1).astype(np.int8) * np.int8(2) - np.int8(1)
