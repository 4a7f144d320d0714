"""The last columns of each summary: its sums of the features, of the labels, and of their products."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.summary import Summary
from drdv_fl.numerics.arrays import HOST
from drdv_fl.outcomes.kinds import reply_labels
from drdv_fl.outcomes.labels import all_classes
from drdv_fl.outcomes.outcome import Labels


@dataclass(frozen=True)
class Borders:
    """For features F and labels Y, with a label column for each class that any party holds.

    Attributes
    ----------
    feature_means : (parties, features)
    cross, square : (parties, features, columns) and (parties, columns, columns)
        F'Y and Y'Y around each party's own means.
    """

    labels: Labels
    feature_means: Tensor
    cross: Tensor
    square: Tensor

    @classmethod
    def of(cls, summaries: Sequence[Summary], device: torch.device) -> "Borders":
        """From summaries with equal signatures, with their classes matched by name."""
        classes = all_classes(summary.classes for summary in summaries)
        d = summaries[0].features
        columns = len(classes) or summaries[0].outputs
        positions = [tuple(reply_labels(summary).positions(classes)) for summary in summaries]
        placings = {own: _placing(own, columns).to(device) for own in set(positions)}
        # The columns of 1 and Y in each Gram matrix of [F | 1 | Y].
        whole = torch.empty(len(summaries), d + 1 + columns, 1 + columns, dtype=torch.float64, device=device)
        for summary, own_positions, border in zip(summaries, positions, whole, strict=True):
            placing = placings[own_positions]
            own = summary.border().to(device) @ placing
            torch.cat([own[:d], placing.T @ own[d:]], out=border)

        rows = whole[:, d, 0].clone()
        sums = whole[:, :, :1]
        means = sums[:, :, 0] / rows[:, None]
        label_means = means[:, d + 1 :]
        centred = whole[:, :, 1:].addcmul_(sums, label_means[:, None], value=-1)
        square = centred[:, d + 1 :]
        variances = square.diagonal(dim1=1, dim2=2) / rows[:, None]
        variances = torch.where(variances > RULE.rounding * (variances + label_means.square()), variances, 0)
        labels = Labels(rows, label_means, variances, bool(classes), summaries[0].outcome)
        return cls(labels, means[:, :d], centred[:, :d], square)

    def select(self, parties: Sequence[int]) -> "Borders":
        if len(parties) == len(self.cross):
            return self
        chosen = list(parties)
        return Borders(self.labels.select(chosen), self.feature_means[chosen], self.cross[chosen], self.square[chosen])


def _placing(positions: Sequence[int], columns: int) -> Tensor:
    """The matrix of 0 and 1 that takes a party's [1 | Y] to the consortium's, where its labels have these positions."""
    identity = torch.eye(1 + columns, dtype=torch.float64, device=HOST)
    return identity[[0, *(1 + position for position in positions)]]
