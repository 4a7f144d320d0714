"""The rule's view of an outcome that a patient has or has not. What it shares with many classes is in `classes`."""

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.outcomes.classes import indicator_directions
from drdv_fl.outcomes.outcome import Labels
from drdv_fl.outcomes.regression import Regression


class TwoClasses(Regression):
    """One Fisher scoring step of a logistic model with an intercept for each party.

    At a party with the rate p, that step is least squares on standardised labels, with the features multiplied by
    sqrt(p (1 - p)). So a risk factor has the same weight where cases are rare as where they are common, and a patient
    carries the information p (1 - p).
    """

    def information(self, labels: Labels) -> Tensor:
        # A party keeps a class of a few patients at home, so one that shows a single class may have had some cases.
        unseen = (RULE.withheld_rate * _at_common_rate(labels)).clamp(min=RULE.rounding, max=RULE.withheld_cases)
        return torch.where(labels.varies, labels.rows * _balance(labels), unseen)

    def information_error(self, labels: Labels) -> Tensor:
        # By the delta method, since (1 - 2 p)^2 = 1 - 4 p (1 - p).
        return ((1 - 4 * _balance(labels)).clamp(min=0) / self.information(labels).clamp(min=1)).sqrt()

    def lacks_cases(self, labels: Labels) -> Tensor:
        return ~labels.varies & (_at_common_rate(labels) > RULE.surprising_cases)

    def feature_scales(self, labels: Labels) -> Tensor:
        return _balance(labels).sqrt()

    def label_directions(self, labels: Labels) -> Tensor:
        return indicator_directions(labels, self.label_scales(labels))


def _balance(labels: Labels) -> Tensor:
    """p (1 - p), which is the variance of either class's column, (parties,)."""
    return labels.variances.sum(1) / 2


def _at_common_rate(labels: Labels) -> Tensor:
    """The information that each party's rows would carry at the consortium's mean balance, (parties,)."""
    return labels.rows * (labels.rows @ _balance(labels)) / labels.rows.sum()
