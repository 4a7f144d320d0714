"""The rule's view of three or more classes. What they share with two classes is in `classes`."""

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.outcomes.classes import indicator_directions
from drdv_fl.outcomes.outcome import Labels


class ManyClasses:
    """Rows are centred on the consortium's means, so that a party earns for classes that others lack.

    A rare class weighs more than a common one, though not so much that withholding its patients would pay.
    """

    own_means = False

    def information(self, labels: Labels) -> Tensor:
        return labels.rows

    def information_error(self, labels: Labels) -> Tensor:
        return torch.zeros_like(labels.rows)

    def lacks_cases(self, labels: Labels) -> Tensor:
        return torch.zeros_like(labels.varies)

    def feature_scales(self, labels: Labels) -> Tensor:
        return torch.ones_like(labels.rows)

    def label_scales(self, labels: Labels) -> Tensor:
        frequencies = labels.pooled_means
        return torch.where(frequencies > 0, frequencies**-RULE.class_power, 0).expand_as(labels.means)

    def label_directions(self, labels: Labels) -> Tensor:
        return indicator_directions(labels, self.label_scales(labels))

    def coverage(self, labels: Labels) -> Tensor:
        return (labels.means * _covered(labels)).sum(1)

    def top_ups(self, labels: Labels, expected: Tensor, separation: Tensor) -> Tensor:
        """Under a squared loss, patients of a hard or a very common class are worth little, whoever holds them.

        So each class has a floor, which rises to the common rate where no peer covers the class. Where peers do, only
        the class's own shortfall is made up, and a party whose patients are worth less than theirs still gets less.
        A class that the model cannot tell from the others has no floor, or inventing one would pay.
        """
        floors = separation * (1 - (1 - RULE.class_floor) * _covered(labels))
        return ((labels.means * floors).sum(1) - expected).clamp(min=0)


def _covered(labels: Labels) -> Tensor:
    """The other parties' patients of each class, as a part of a party's own and at most 1, (parties, columns)."""
    counts = labels.votes[:, None] * labels.means
    return ((counts.sum(0) - counts) / counts).nan_to_num(1).clamp(max=1)
