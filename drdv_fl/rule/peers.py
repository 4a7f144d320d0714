"""Comparing a party with the others."""

import torch
from torch import Tensor


def peers_quantile(figures: Tensor, quantile: float) -> Tensor:
    """For each party, that quantile of the other parties' `figures`, (parties,), rounded up to one of them.

    A figure that is NaN is left out.
    """
    others = figures.expand(len(figures), -1).clone().fill_diagonal_(torch.nan)
    return others.nanquantile(quantile, dim=1, interpolation="higher")
