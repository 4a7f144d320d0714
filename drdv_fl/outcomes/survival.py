"""The time to an event, with censoring. A label is the pair (time, event), where the event is 1 if it happened.

A party is valued by its patients' martingale residuals, event - H(time), under its own Nelson-Aalen cumulative hazard
H. Their products with the features are the score of a Cox model with no effects (Therneau, Grambsch and Fleming,
Biometrika 1990), and their squares add up to about the number of events. So least squares on them is one scoring step
of a Cox model that is stratified by party. No time leaves a site.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MIN_CLASS_ROWS, Kind
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.outcomes.outcome import Labels
from drdv_fl.outcomes.reading import NUMBER_KINDS, checked_labels
from drdv_fl.outcomes.regression import Regression, RegressionColumns
from drdv_fl.patients.census import too_few

Floats = NDArray[np.float64]


class Survival(Regression):
    """As with two classes, the features are scaled by the labels' spread, so a risk factor weighs alike everywhere."""

    def information(self, labels: Labels) -> Tensor:
        return labels.rows * labels.variances[:, 0]

    def information_error(self, labels: Labels) -> Tensor:
        # The events are about binomial, with the variance of the residuals as their rate.
        return ((1 - labels.variances[:, 0]).clamp(min=0) / self.information(labels).clamp(min=1)).sqrt()

    def feature_scales(self, labels: Labels) -> Tensor:
        return labels.variances[:, 0].sqrt()


class Hazard:
    """The Nelson-Aalen estimate from `pairs`, (rows, 2), each of which is the part `weights`, (rows,), of a patient.

    A patient is at risk up to and at its own time, so tied times and a time of 0 need no care of their own.
    """

    def __init__(self, pairs: Floats, weights: Floats) -> None:
        self._times, codes = np.unique(pairs[:, 0], return_inverse=True)
        at_risk = np.bincount(codes, weights)[::-1].cumsum()[::-1]
        self._cumulative = np.append(0, (np.bincount(codes, weights * pairs[:, 1]) / at_risk).cumsum())

    def residuals(self, pairs: Floats) -> Floats:
        """Each row's martingale residual, (rows,)."""
        return np.asarray(pairs[:, 1] - self._cumulative[self._times.searchsorted(pairs[:, 0], "right")])


def martingale_residuals(pairs: Floats) -> Floats:
    """Under the hazard of these very `pairs`, (rows,)."""
    return Hazard(pairs, np.ones(len(pairs))).residuals(pairs)


def survival_pairs(labels: NDArray[Any]) -> Floats:
    """`labels` as float64 (rows, 2). Raises PartyError unless they are times and events."""
    labels = checked_labels(labels)
    if labels.shape[1] != 2 or labels.dtype.kind not in NUMBER_KINDS:
        raise PartyError(Flag.BAD_LABELS, "task='survival' needs two numbers a row: the time, and then the event.")
    pairs = labels.astype(np.float64)
    if not np.isin(pairs[:, 1], (0, 1)).all():
        raise PartyError(
            Flag.BAD_LABELS, "The second label of a row is the event: 1 if it happened, and 0 if the time is censored."
        )
    if (pairs[:, 0] < 0).any():
        raise PartyError(Flag.BAD_LABELS, "The first label of a row is a time, which cannot be negative.")
    return pairs


def refuse_times_and_events(labels: NDArray[Any]) -> None:
    """Raise PartyError if `labels`, for which no task was named, could be a time and an event in either order."""
    labels = checked_labels(labels)
    if labels.shape[1] != 2 or labels.dtype.kind not in NUMBER_KINDS or (labels < 0).any():
        return
    if np.isin(labels, (0, 1)).all(0).sum() == 1:
        raise PartyError(
            Flag.BAD_LABELS,
            "The labels look like a time and an event. If they are, pass task='survival', with the time first. If they "
            "are two numbers to predict, pass task='regression'.",
        )


class SurvivalColumns:
    """The `LabelColumns` of times and events: one column, of martingale residuals."""

    has_classes = False
    needs_all = True
    outcome: Kind | None = "survival"

    def __init__(self) -> None:
        self._pairs = RegressionColumns(2)
        self._residuals = RegressionColumns(1)
        self._hazard = Hazard(np.zeros((1, 2)), np.ones(1))
        self._events = 0.0

    def keys(self, labels: NDArray[Any]) -> NDArray[np.uint64]:
        return self._pairs.keys(survival_pairs(labels))

    def settle(self, labels: NDArray[Any], weights: Floats) -> None:
        pairs = survival_pairs(labels)
        self._hazard = Hazard(pairs, weights)
        self._events = float(weights @ pairs[:, 1])

    def add(self, labels: NDArray[Any], weights: Floats) -> Tensor:
        return self._residuals.add(self._hazard.residuals(survival_pairs(labels)), weights)

    def finish(self) -> tuple[None, list[int]]:
        if too_few(self._events):
            raise PartyError(
                Flag.TOO_FEW_EVENTS,
                f"{self._events:.3g} patients had the event, and a summary needs {MIN_CLASS_ROWS} to hide each among.",
            )
        return self._residuals.finish()

    def rare(self) -> dict[int, float]:
        return {}

    def matrix(self, labels: NDArray[Any]) -> Tensor:
        return torch.from_numpy(martingale_residuals(survival_pairs(labels))[:, None])


class SurvivalReply:
    """The `ReplyLabels` of martingale residuals. Their mean is 0, and their variance is at most 1."""

    signature = "survival"
    has_unit = False
    observations = 1

    def __init__(self, columns: int) -> None:
        self._columns = columns

    def positions(self, classes: Sequence[str]) -> list[int]:
        return [0]

    def possible_sums(self, gram: Tensor, weighted: Tensor) -> Tensor:
        if self._columns != 1:
            return gram.new_zeros((), dtype=torch.bool)
        return gram[0, 1].abs().lt(RULE.rounded_axis**0.5 * gram[0, 0]) & gram[1, 1].le(gram[0, 0])

    def possible_moments(self, means: Floats, total_variance: float) -> bool:
        # A large judge reports on a sample of its rows, whose moments vary by chance.
        return self._columns == 1 and abs(means[0]) < 0.1 and total_variance < 1.5

    def variances(self, means: Floats, spread: float) -> Floats:
        return np.array([spread**2])
