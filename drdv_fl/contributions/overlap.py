"""Rows that two parties both hold, counted from their tallies."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from drdv_fl.limits import TALLY_CELLS
from drdv_fl.summary.summary import Summary

MARGIN = 6  # standard errors
MIN_SHARED_ROWS = 5


def shared_rows(summaries: Sequence[Summary], rows: Tensor) -> Tensor:
    """For each pair, the equal rows beyond chance, and 0 if chance explains them, (parties, parties).

    The product of two tallies counts pairs of equal rows. A table with few distinct rows has many by chance, but
    then each party has them among its own rows too. By Cauchy-Schwarz, two independent samples match no more often
    than the geometric mean of the rates at which they match themselves.
    """
    tallies = torch.from_numpy(np.stack([summary.tally for summary in summaries])).to(rows)
    products = tallies @ tallies.T
    own = products.diagonal()
    # Two more matches than it shows, so that a small party without any is not taken to have a rate of 0.
    root_rate = (((own - rows).clamp(min=0) + 2) * rows / (rows - 1).clamp(min=1)).sqrt()
    chance = root_rate.outer(root_rate)
    # The variances of the matches between the two, of their rates, and of unequal rows that fall in one cell.
    variance = chance + (root_rate.square()[:, None] + root_rate.square()) / 2 + own.outer(own) / TALLY_CELLS
    excess = (products - chance).fill_diagonal_(0)
    return torch.where((excess > MARGIN * variance.sqrt()) & (excess >= MIN_SHARED_ROWS), excess, 0)


def held_shares(shares: Tensor, shared: Tensor, rows: Tensor) -> Tensor:
    """The part of each share that goes with rows which another party holds too, (parties,).

    Nothing shows who copied whom, so both wait. Each is still paid half the smallest share, which copying did not
    earn.
    """
    return (shares * shared.sum(1) / rows).minimum(shares - shares.min() / 2)
