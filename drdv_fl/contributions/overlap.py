"""Rows that two parties both hold, counted from their tallies."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.limits import TALLY_CELLS

MARGIN = 6  # standard errors
MIN_SHARED_ROWS = 5


def tally_fits(tally: NDArray[np.int32], rows: float) -> bool:
    """Whether that many rows can have this tally. Each adds about 1 to its square, or more."""
    counts = tally.astype(np.float64)
    return bool(np.abs(counts).sum() <= rows and np.square(counts).sum() >= rows / 4)


def shared_rows(tallies: Sequence[NDArray[np.int32]], rows: Tensor) -> Tensor:
    """For each pair, the equal rows beyond chance, and 0 if chance explains them, (parties, parties).

    The product of two tallies counts pairs of equal rows. A table with few distinct rows has many by chance, but
    then each party has them among its own rows too. By Cauchy-Schwarz, two independent samples match no more often
    than the geometric mean of the rates at which they match themselves.
    """
    counts = torch.from_numpy(np.stack(tallies)).to(rows)
    products = counts @ counts.T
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
