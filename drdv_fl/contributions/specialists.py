"""Which parties alone hold some classes, or a region of the inputs."""

from typing import cast

import torch
from torch import Tensor

from drdv_fl.contributions.moments import Moments, trace
from drdv_fl.contributions.ramp import ramp

OWN_CLASS_PART = 0.15
AXES = 32
# How much better its rows can be told from the rest than the median other party's: no specialist, and fully one.
DISTINCT = (0.2, 0.33)
ALL_DISTINCT = (0.25, 0.35)  # where the median other party has a region of its own too, none stands out
SPREAD_POWER = 1.5


def specialism(moments: Moments) -> Tensor:
    """From 0 to 1 for each party, (parties,). A party with one class must hold both that class and a region."""
    classes, distinct = own_classes(moments.class_parts), _distinctness(moments.leading(AXES))
    others = distinct.expand(len(moments), -1).clone().fill_diagonal_(torch.nan).nanquantile(0.5, dim=1)
    region = ramp(distinct - others, *DISTINCT) * (1 - ramp(others, *ALL_DISTINCT))
    return torch.where(moments.balance > 0, classes.maximum(region), classes * (distinct > DISTINCT[0]))


def own_classes(parts: Tensor) -> Tensor:
    """1 for a party with many rows in classes that no other holds, and else 0. `parts` is (parties, classes)."""
    return ((parts * ((parts > 0).sum(0) == 1)).sum(1) >= OWN_CLASS_PART).to(parts)


def _distinctness(moments: Moments) -> Tensor:
    """The R^2 of predicting from a row's features whether it is the party's.

    Noise on the inputs raises that too, so it is discounted as far as the party spreads wider than the median one.
    """
    rows, sums, pooled = moments.rows, moments.gram[:, -1], moments.gram.sum(0)
    total = rows.sum()
    offsets = sums - rows[:, None] * sums.sum(0) / total
    pooled.diagonal().add_(1e-4 * total)
    explained = (torch.linalg.solve(pooled, offsets.T).T * offsets).sum(1) * total / (rows * (total - rows))
    spread = trace(moments.within()[0]) / rows
    return cast(Tensor, explained / (spread / spread.quantile(0.5)).nan_to_num(1).clamp(min=1) ** SPREAD_POWER)
