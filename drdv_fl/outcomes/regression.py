"""Labels that are numbers."""

import torch
from torch import Tensor

from drdv_fl.outcomes.outcome import Labels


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

    def coverage(self, labels: Labels) -> Tensor:
        return torch.ones_like(labels.rows)

    def top_ups(self, labels: Labels, expected: Tensor, separation: Tensor) -> Tensor:
        return torch.zeros_like(expected)
