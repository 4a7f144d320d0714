"""Labels that are numbers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MIN_CLASS_ROWS, Task
from drdv_fl.outcomes.metrics import Measured, root_mean_square_error
from drdv_fl.outcomes.outcome import Labels, varying_columns
from drdv_fl.outcomes.reading import TEXT_KINDS, checked_labels
from drdv_fl.patients.census import too_few
from drdv_fl.patients.hashing import combined

STRATA = 5


class Regression:
    """Labels are standardised within each party, so their unit and level earn nothing. Each patient counts once."""

    own_means = True

    def information(self, labels: Labels) -> Tensor:
        return labels.rows

    def information_error(self, labels: Labels) -> Tensor:
        return torch.zeros_like(labels.rows)

    def lacks_cases(self, labels: Labels) -> Tensor:
        return ~labels.varies

    def feature_scales(self, labels: Labels) -> Tensor:
        return torch.ones_like(labels.rows)

    def label_scales(self, labels: Labels) -> Tensor:
        return torch.where(labels.variances > 0, labels.variances.rsqrt(), 0)

    def label_directions(self, labels: Labels) -> Tensor:
        return varying_columns(labels)

    def coverage(self, labels: Labels) -> Tensor:
        return torch.ones_like(labels.rows)

    def top_ups(self, labels: Labels, expected: Tensor, separation: Tensor) -> Tensor:
        return torch.zeros_like(expected)


class RegressionColumns:
    """The `LabelColumns` of `width` numbers a row.

    A column that is constant but for a few patients, such as a rare outcome stored as 0.0 and 1.0, would single them
    out just as a small class does. It is sent as a constant, and the party declines if no other column varies.
    """

    has_classes = False
    needs_all = False
    outcome = None

    def __init__(self, width: int) -> None:
        self._width = width
        # The patients with each value, by column, for as long as the column may turn out to be nearly constant.
        self._patients: dict[int, dict[float, float]] = {column: defaultdict(float) for column in range(width)}
        self._rows_sum_to_one = True

    def settle(self, labels: NDArray[Any], weights: NDArray[np.float64]) -> None:
        """Nothing depends on the other rows."""

    def keys(self, labels: NDArray[Any]) -> NDArray[np.uint64]:
        # Each number is hashed as two halves, since single precision would make different labels equal.
        halves = (self._numbers(labels) + 0.0).view(np.uint32).astype(np.uint64)  # -0 + 0 is 0
        return reduce(combined, halves.T)

    def add(self, labels: NDArray[Any], weights: NDArray[np.float64]) -> Tensor:
        values = self._numbers(labels)
        self._rows_sum_to_one &= np.allclose(values.sum(1), 1)
        for column, patients in list(self._patients.items()):
            distinct, codes = np.unique(values[:, column], return_inverse=True)
            for value, weight in zip(distinct.tolist(), np.bincount(codes, weights).tolist(), strict=True):
                patients[value] += weight
            if not too_few(sum(patients.values()) - max(patients.values())):
                del self._patients[column]
        return torch.from_numpy(values)

    def finish(self) -> tuple[None, list[int]]:
        nothing_else_varies = len(self._patients) == self._width
        # Where the columns add up to 1, the others would give a rare one away.
        if self.rare() and (nothing_else_varies or self._rows_sum_to_one):
            raise PartyError(
                Flag.TOO_FEW_CASES,
                f"A label column is constant but for fewer than {MIN_CLASS_ROWS} patients. "
                "For classes, pass one label a row and task='classification', which withholds only their rows.",
            )
        return None, list(range(self._width))

    def rare(self) -> dict[int, float]:
        return {column: max(own, key=own.__getitem__) for column, own in self._patients.items() if len(own) > 1}

    def matrix(self, labels: NDArray[Any]) -> Tensor:
        return torch.from_numpy(self._numbers(labels))

    def _numbers(self, labels: NDArray[Any]) -> NDArray[np.float64]:
        labels = checked_labels(labels)
        if labels.dtype.kind in TEXT_KINDS:
            raise PartyError(Flag.BAD_LABELS, "task='regression' needs numeric labels, got text.")
        if labels.shape[1] != self._width:
            raise PartyError(Flag.WRONG_SHAPE, "The number of labels in a row changes between batches.")
        return labels.astype(np.float64, order="C")


@dataclass(frozen=True)
class RegressionReply:
    """The `ReplyLabels` of a party with that many label `columns`. Any finite numbers are possible labels."""

    columns: int

    has_unit = True
    observations = 1

    @property
    def signature(self) -> tuple[str, int]:
        return "regression", self.columns

    def positions(self, classes: Sequence[str]) -> list[int]:
        return list(range(self.columns))

    def possible_sums(self, gram: Tensor, weighted: Tensor) -> Tensor:
        return gram.new_ones((), dtype=torch.bool)

    def possible_moments(self, means: NDArray[np.float64], total_variance: float) -> bool:
        return True

    def variances(self, means: NDArray[np.float64], spread: float) -> NDArray[np.float64]:
        # Only their sum is known, so each column gets an equal part.
        return np.full(self.columns, spread**2 / self.columns)


@dataclass(frozen=True)
class RegressionTraining:
    """The `Training` of numbers: squared error, on labels standardised by this `mean` and standard deviation."""

    mean: float
    spread: float

    def targets(self, y: NDArray[Any], sites: NDArray[np.intp] | None = None) -> Tensor:
        standardised = (y[:, None] - self.mean) / self.spread
        return torch.from_numpy(standardised).float()

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.mse_loss(output.view_as(targets), targets)

    def predictions(self, output: Tensor) -> Tensor:
        return output

    def errors(self, predictions: Tensor, targets: Tensor) -> Tensor:
        return (predictions - targets).square().sum(1)

    def estimates(self, predictions: Tensor) -> NDArray[Any]:
        return np.asarray(predictions.double().numpy() * self.spread + self.mean)

    def labels(self, predictions: Tensor) -> NDArray[Any]:
        return self.estimates(predictions)[:, 0]


class SimulatedRegression:
    """The `SimulatedLabels` of one number a row."""

    task: Task = "regression"
    outputs = 1
    has_unit = True
    metric = "RMSE"

    def measure(self, estimates: NDArray[Any], y: NDArray[Any]) -> Measured | None:
        return root_mean_square_error(estimates[:, 0], y)

    def plain(self, y: NDArray[Any]) -> NDArray[Any]:
        return y

    def training(self, y: NDArray[Any]) -> RegressionTraining:
        return RegressionTraining(mean=float(y.mean()), spread=float(y.std()) or 1.0)

    def flipped(self, y: NDArray[Any]) -> NDArray[Any]:
        """Each label is mirrored in the mean, which keeps the mean and the spread."""
        return np.asarray(2 * y.mean() - y)

    def strata(self, y: NDArray[Any]) -> NDArray[Any]:
        """Each fifth of the labels, by size."""
        import pandas as pd  # here, so that a site which only summarises its rows does not wait for it

        return np.asarray(pd.qcut(y, STRATA, labels=False, duplicates="drop"))

    def speciality(self, y: NDArray[Any]) -> NDArray[np.bool] | None:
        return None

    def withheld_rows(self, y: NDArray[Any], weights: NDArray[np.float64]) -> int:
        return 0
