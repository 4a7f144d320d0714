"""The thin part of each summary: its sums of the features, of the labels, and of their products."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.summary import Summary
from drdv_fl.numerics.arrays import HOST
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
        classes = all_classes(summary.classes for summary in summaries)
        d = summaries[0].features
        columns = len(classes) or summaries[0].outputs
        placings = {own: _placing(own, classes, columns).to(device) for own in {s.classes for s in summaries}}
        # The columns of 1 and Y in each Gram matrix of [F | 1 | Y].
        whole = torch.empty(len(summaries), d + 1 + columns, 1 + columns, dtype=torch.float64, device=device)
        for summary, border in zip(summaries, whole, strict=True):
            placing = placings[summary.classes]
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
        return cls(Labels(rows, label_means, variances, bool(classes)), means[:, :d], centred[:, :d], square)

    def select(self, parties: Sequence[int]) -> "Borders":
        if len(parties) == len(self.cross):
            return self
        chosen = list(parties)
        return Borders(self.labels.select(chosen), self.feature_means[chosen], self.cross[chosen], self.square[chosen])


def _placing(own: Sequence[str] | None, classes: Sequence[str], columns: int) -> Tensor:
    """The matrix of 0 and 1 that takes a party's columns [1 | Y] to the consortium's, matching classes by name."""
    places = range(columns) if own is None else map(classes.index, own)
    return torch.eye(1 + columns, dtype=torch.float64, device=HOST)[[0, *(1 + place for place in places)]]
