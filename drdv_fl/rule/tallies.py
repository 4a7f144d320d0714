"""Equal rows within and between parties, counted from their tallies."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.limits import TALLY_CELLS
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.rule.peers import peers_quantile


def tally_fits(tally: NDArray[np.int32], rows: float) -> bool:
    """Whether that many rows can have this tally. Each adds about 1 to its square, or more."""
    counts = tally.astype(np.float64)
    return bool(np.abs(counts).sum() <= rows and np.square(counts).sum() >= rows / 4)


def equal_pairs(tallies: Sequence[NDArray[np.int32]], device: torch.device) -> Tensor:
    """About how many pairs of equal rows each two parties have, (parties, parties). A row pairs with itself too."""
    counts = torch.from_numpy(np.stack(tallies)).to(device, torch.float64)
    return counts @ counts.T


def shared_rows(pairs: Tensor, rows: Tensor) -> Tensor:
    """For each two parties, the equal rows beyond chance, and 0 if chance explains them, (parties, parties).

    A table with few distinct rows has many equal `pairs` by chance, but then each party has them among its own rows
    too. By Cauchy-Schwarz, two independent samples match no more often than the geometric mean of the rates at which
    they match themselves.
    """
    own = pairs.diagonal()
    # Two more matches than it shows, so that a small party without any is not taken to have a rate of 0.
    root_rate = (((own - rows).clamp(min=0) + 2) * rows / (rows - 1).clamp(min=1)).sqrt()
    chance = root_rate.outer(root_rate)
    # The variances of the matches between the two, of their rates, and of unequal rows that fall in one cell.
    variance = chance + (root_rate.square()[:, None] + root_rate.square()) / 2 + own.outer(own) / TALLY_CELLS
    excess = (pairs - chance).fill_diagonal_(0)
    return torch.where((excess > RULE.overlap_margin * variance.sqrt()) & (excess >= RULE.overlap_rows), excess, 0)


def exact_copies(pairs: Tensor, rows: Tensor) -> Tensor:
    """How many times each party's rows occur in its own data, and 1 if chance explains that, (parties,)."""
    own = pairs.diagonal()
    # Unequal rows that fall in one cell make the count of equal ones this uncertain.
    matches = (own - rows - RULE.repeat_margin * own * (2 / TALLY_CELLS) ** 0.5).clamp(min=0)
    with_peers = (pairs.sum(1) - own) / (rows * (rows.sum() - rows))
    chance = with_peers.maximum(peers_quantile(matches / rows.square(), 0.5))
    copies = (own / rows).minimum(rows)
    return torch.where(copies > RULE.repeat_ratio * (1 + RULE.repeat_signal * chance * rows), copies, 1)
