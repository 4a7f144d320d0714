"""What two classes and many classes have in common: each class is a column of 0 and 1, its indicator."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_NAME_LENGTH, MAX_OUTPUTS, MIN_CLASS_ROWS, Task
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.numerics.arrays import HOST
from drdv_fl.outcomes.outcome import Labels, varying_columns
from drdv_fl.outcomes.reading import TEXT_KINDS, checked_labels


class ClassColumns:
    """The `LabelColumns` of classes. A row is withheld until its class has `MIN_CLASS_ROWS` rows to hide it among.

    Parameters
    ----------
    outputs : int or None
        If given, integer labels must number the outputs of a model with that many. One output stands for two classes.
    """

    def __init__(self, outputs: int | None) -> None:
        self._outputs = outputs
        self._counts: Counter[str] = Counter()  # in order of first appearance, which is that of the columns
        self._withheld: list[Tensor] = []  # the carried tensors of the withheld rows, and last each row's column

    def admit(self, carried: list[Tensor], labels: NDArray[Any]) -> tuple[list[Tensor], Tensor]:
        tensors = [*carried, self._count(labels)]
        if self._withheld:
            tensors = [torch.cat(pair) for pair in zip(self._withheld, tensors, strict=True)]
            self._withheld = []
        class_sizes = torch.tensor(list(self._counts.values()), device=HOST)
        ready = class_sizes[tensors[-1]] >= MIN_CLASS_ROWS
        if not ready.all():
            self._withheld = [tensor[~ready] for tensor in tensors]
            tensors = [tensor[ready] for tensor in tensors]
        *admitted, columns = tensors
        indicators = torch.eye(len(self._counts), dtype=torch.float64, device=HOST)
        return admitted, indicators[columns]

    def finish(self) -> tuple[tuple[str, ...], list[int]]:
        # Sorted by name, since the order of first appearance would give away the first rows' labels.
        names = sorted(name for name, count in self._counts.items() if count >= MIN_CLASS_ROWS)
        columns = list(self._counts)
        return tuple(names), [columns.index(name) for name in names]

    def rare(self) -> dict[int, float]:
        return {}

    def matrix(self, labels: NDArray[Any]) -> Tensor:
        names, codes = np.unique(self._one_a_row(labels), return_inverse=True)
        if len(names) > MAX_OUTPUTS:
            raise PartyError(
                Flag.BAD_LABELS, f"There may be at most {MAX_OUTPUTS} classes. Is task='regression' meant?"
            )
        return torch.from_numpy(np.eye(len(names))[codes])

    def _count(self, labels: NDArray[Any]) -> Tensor:
        """Add a batch to the counts of the classes, and give the position of each row's column, (rows,)."""
        distinct, codes, counts = np.unique(self._one_a_row(labels), return_inverse=True, return_counts=True)
        names = [str(label) for label in distinct.tolist()]
        self._counts.update(dict(zip(names, counts.tolist(), strict=True)))
        longest_name = max(map(len, self._counts))
        if len(self._counts) > MAX_OUTPUTS or longest_name > MAX_NAME_LENGTH:
            raise PartyError(
                Flag.BAD_LABELS,
                f"There may be at most {MAX_OUTPUTS} classes, with names of at most {MAX_NAME_LENGTH} characters.",
            )
        column_of = {name: position for position, name in enumerate(self._counts)}
        columns = np.array([column_of[name] for name in names])
        return torch.from_numpy(columns[codes])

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

    def positions(self, classes: Sequence[str]) -> list[int]:
        return [classes.index(name) for name in self.names]

    def possible_sums(self, gram: Tensor) -> Tensor:
        # Each row is in exactly one class, so the counts add up to the rows and Y'Y has them on its diagonal.
        rows = gram[0, 0]
        counts = gram[0, 1:]
        whole = (counts == counts.round()).all()
        disjoint = (gram[1:, 1:] == counts.diag()).all()
        return whole & disjoint & (counts.sum() == rows)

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

    def targets(self, y: NDArray[Any]) -> Tensor:
        return torch.from_numpy(np.eye(self.count, dtype=np.float32)[y])

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.cross_entropy(output, targets)

    def predictions(self, output: Tensor) -> Tensor:
        return output.softmax(1)

    def labels(self, predictions: Tensor) -> NDArray[Any]:
        return np.asarray(predictions.argmax(1).numpy())


@dataclass(frozen=True)
class SimulatedClasses:
    """The `SimulatedLabels` of classes that are numbered from 0. There are as many as `outputs`."""

    outputs: int

    task: ClassVar[Task] = "classification"
    has_unit = False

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

    def withheld_rows(self, y: NDArray[Any]) -> int:
        counts = np.bincount(y)
        return int(counts[counts < MIN_CLASS_ROWS].sum())


def numbered_classes(y: NDArray[Any]) -> tuple[NDArray[np.intp], int]:
    """The number of each row's class, from 0 in sorted order, and how many classes there are."""
    names, codes = np.unique(y, return_inverse=True)
    if not 2 <= len(names) <= MAX_OUTPUTS:
        raise InputError(f"There must be 2 to {MAX_OUTPUTS} classes, got {len(names):,}. For regression, pass floats.")
    return codes, len(names)
