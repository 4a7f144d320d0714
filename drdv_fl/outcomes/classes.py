"""What two classes and many classes have in common: each class is a column of 0 and 1, its indicator."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_NAME_LENGTH, MAX_OUTPUTS, Task
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.outcomes.metrics import Measured, area_under_curve, balanced_accuracy
from drdv_fl.outcomes.outcome import Labels, varying_columns
from drdv_fl.outcomes.reading import TEXT_KINDS, checked_labels
from drdv_fl.patients.census import too_few
from drdv_fl.patients.hashing import text_hashes


class ClassColumns:
    """The `LabelColumns` of classes.

    Parameters
    ----------
    outputs : int or None
        If given, integer labels must number the outputs of a model with that many. One output stands for two classes.
    """

    has_classes = True
    needs_all = False
    outcome = None

    def __init__(self, outputs: int | None) -> None:
        self._outputs = outputs
        self._seen: set[str] = set()  # those that are withheld too
        self._column_of: dict[str, int] = {}

    def settle(self, labels: NDArray[Any], weights: NDArray[np.float64]) -> None:
        """Nothing depends on the other rows."""

    def keys(self, labels: NDArray[Any]) -> NDArray[np.uint64]:
        names, codes = self._names(labels)
        return text_hashes(names)[codes]

    def add(self, labels: NDArray[Any], weights: NDArray[np.float64]) -> Tensor:
        names, codes = self._names(labels)
        columns = np.array([self._column_of.setdefault(name, len(self._column_of)) for name in names])
        return torch.from_numpy(np.eye(len(self._column_of))[columns[codes]])

    def finish(self) -> tuple[tuple[str, ...], list[int]]:
        # Sorted by name, since the order of first appearance would give away the first rows' labels.
        names = sorted(self._column_of)
        return tuple(names), [self._column_of[name] for name in names]

    def rare(self) -> dict[int, float]:
        return {}

    def matrix(self, labels: NDArray[Any]) -> Tensor:
        names, codes = np.unique(self._one_a_row(labels), return_inverse=True)
        if len(names) > MAX_OUTPUTS:
            raise PartyError(
                Flag.BAD_LABELS, f"There may be at most {MAX_OUTPUTS} classes. Is task='regression' meant?"
            )
        return torch.from_numpy(np.eye(len(names))[codes])

    def _names(self, labels: NDArray[Any]) -> tuple[list[str], NDArray[np.intp]]:
        """The names of a batch's classes, and each row's position among them, (rows,)."""
        distinct, codes = np.unique(self._one_a_row(labels), return_inverse=True)
        names = [str(label) for label in distinct.tolist()]
        self._seen.update(names)
        if len(self._seen) > MAX_OUTPUTS or max(map(len, names)) > MAX_NAME_LENGTH:
            raise PartyError(
                Flag.BAD_LABELS,
                f"There may be at most {MAX_OUTPUTS} classes, with names of at most {MAX_NAME_LENGTH} characters.",
            )
        return names, codes

    def _one_a_row(self, labels: NDArray[Any]) -> NDArray[Any]:
        """Each row's class as text or as an integer, (rows,)."""
        labels = checked_labels(labels)
        if labels.shape[1] != 1:
            raise PartyError(
                Flag.WRONG_SHAPE,
                f"Classes need one label a row, got {labels.shape[1]}. For several, use a column of 0 or 1 for each.",
            )
        if labels.dtype.kind in TEXT_KINDS:
            return labels[:, 0]
        codes = labels[:, 0].astype(np.int64)
        if (codes != labels[:, 0]).any():
            raise PartyError(Flag.BAD_LABELS, "Class labels must be whole numbers, bools or text.")
        if self._outputs is not None:
            highest = max(2, self._outputs) - 1
            if codes.min() < 0 or codes.max() > highest:
                raise PartyError(
                    Flag.BAD_LABELS,
                    f"The labels are integers outside 0 to {highest}, which a model with {self._outputs} output(s) "
                    "cannot have as classes. Pass task='regression' or 'classification'.",
                )
        return codes


@dataclass(frozen=True)
class ClassReply:
    """The `ReplyLabels` of a party that holds the classes with these `names`."""

    names: tuple[str, ...]

    signature = "classes"  # parties may hold different classes, which are matched by name
    has_unit = False
    observations = 1

    def positions(self, classes: Sequence[str]) -> list[int]:
        return [classes.index(name) for name in self.names]

    def possible_sums(self, gram: Tensor, weighted: Tensor) -> Tensor:
        # Each row is in exactly one class, so the counts add up to the patients and Y'Y has them on its diagonal.
        patients = gram[0, 0]
        counts = gram[0, 1:]
        rounding = RULE.rounded_axis * patients * weighted
        whole = (counts == counts.round()).all() | weighted
        disjoint = ((gram[1:, 1:] - counts.diag()).abs() <= rounding).all()
        return whole & disjoint & ((counts.sum() - patients).abs() <= rounding)

    def possible_moments(self, means: NDArray[np.float64], total_variance: float) -> bool:
        # Each row's indicators add up to 1, and so do their squares.
        mean_square = means @ means + total_variance
        add_up = np.allclose([means.sum(), mean_square], 1, rtol=0, atol=RULE.rounded_axis)
        return bool(means.min() >= 0 and add_up)

    def variances(self, means: NDArray[np.float64], spread: float) -> NDArray[np.float64]:
        # An indicator with the mean p has the variance p (1 - p).
        return np.asarray(means * (1 - means).clip(min=0))


def indicator_directions(labels: Labels, scales: Tensor) -> Tensor:
    """`Outcome.label_directions` for indicators that are multiplied by `scales`, (parties, columns).

    Indicators add up to 1. Once they are scaled, they therefore cannot vary along 1 / scales.
    """
    constant = torch.where(labels.variances > 0, 1 / scales, 0)
    constant = nn.functional.normalize(constant, dim=1)
    return varying_columns(labels) - constant[:, :, None] * constant[:, None]


@dataclass(frozen=True)
class ClassTraining:
    """The `Training` of classes: cross-entropy, with one output for each."""

    count: int

    def targets(self, y: NDArray[Any], sites: NDArray[np.intp] | None = None) -> Tensor:
        return torch.from_numpy(np.eye(self.count, dtype=np.float32)[y])

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(output, targets)

    def predictions(self, output: Tensor) -> Tensor:
        return output.softmax(1)

    def errors(self, predictions: Tensor, targets: Tensor) -> Tensor:
        return (predictions - targets).square().sum(1)

    def estimates(self, predictions: Tensor) -> NDArray[Any]:
        return np.asarray(predictions.numpy())

    def labels(self, predictions: Tensor) -> NDArray[Any]:
        return np.asarray(predictions.argmax(1).numpy())


@dataclass(frozen=True)
class SimulatedClasses:
    """The `SimulatedLabels` of classes that are numbered from 0. There are as many as `outputs`."""

    outputs: int

    task: ClassVar[Task] = "classification"
    has_unit = False

    @property
    def metric(self) -> str:
        return "AUC" if self.outputs == 2 else "balanced accuracy"

    def measure(self, estimates: NDArray[Any], y: NDArray[Any]) -> Measured | None:
        if self.outputs == 2:
            return area_under_curve(estimates[:, 1], y == 1)
        return balanced_accuracy(estimates.argmax(1), y)

    def plain(self, y: NDArray[Any]) -> NDArray[Any]:
        return y

    def training(self, y: NDArray[Any]) -> ClassTraining:
        return ClassTraining(self.outputs)

    def flipped(self, y: NDArray[Any]) -> NDArray[Any]:
        """Each class becomes the next one, and the last becomes the first."""
        return np.asarray((y + 1) % self.outputs)

    def strata(self, y: NDArray[Any]) -> NDArray[Any]:
        return y

    def speciality(self, y: NDArray[Any]) -> NDArray[np.bool] | None:
        """The last fifth of the classes. Two classes have none to spare."""
        if self.outputs <= 2:
            return None
        return y >= self.outputs - max(1, self.outputs // 5)

    def withheld_rows(self, y: NDArray[Any], weights: NDArray[np.float64]) -> int:
        return int(too_few(np.bincount(y, weights))[y].sum())


def numbered_classes(y: NDArray[Any]) -> tuple[NDArray[np.intp], int]:
    """The number of each row's class, from 0 in sorted order, and how many classes there are."""
    names, codes = np.unique(y, return_inverse=True)
    if not 2 <= len(names) <= MAX_OUTPUTS:
        raise InputError(f"There must be 2 to {MAX_OUTPUTS} classes, got {len(names):,}. For regression, pass floats.")
    return codes, len(names)
