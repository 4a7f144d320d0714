"""What the payouts should track: the Shapley values of equal blocks of rows, by retraining, summed for each party."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from scipy.stats import spearmanr
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import HOST
from drdv_fl.rule.games import draw_coalitions, semivalues
from drdv_fl.rule.robust import smooth_drge
from drdv_fl.stress.learner import Learner
from drdv_fl.stress.population import Draw, Rows, pooled

BLOCK_ROWS = 100
MAX_BLOCKS = 128
COALITIONS = 512

# A number for each party, such as its share, its rows or its value.
Figures = Mapping[str, float]


def block_rows(rows: Sequence[int]) -> int:
    """The rows in a block, for parties with these numbers of `rows`.

    It is `BLOCK_ROWS`, but fewer if a party would have no block, and more if there would be over `MAX_BLOCKS`.

    Raises
    ------
    InputError
        If no size meets both conditions.
    """
    preferred = min(BLOCK_ROWS, *rows)
    least = math.ceil(sum(rows) / MAX_BLOCKS)
    size = max(preferred, least)
    if size > min(rows):
        raise InputError(
            f"The truth is limited to {MAX_BLOCKS} equal blocks of rows, so the smallest party needs {size:,} rows. "
            f"It has {min(rows):,}."
        )
    return size


class Retraining:
    """Trains a network on each of many coalitions of blocks, and measures it on each party's held-out patients.

    The players are equal blocks and not whole parties, so that a party's value does not depend on how the rows are
    divided among parties. All the training is done on construction.

    Parameters
    ----------
    model : callable
        A factory of networks.
    draw : Draw
    seed : int
        Fixes the coalitions, and the training of each.
    coalitions : int
        About how many networks are trained at most.
    """

    def __init__(self, model: Callable[[], nn.Module], draw: Draw, seed: int, coalitions: int = COALITIONS) -> None:
        self._rows = {name: len(y) for name, (_, y) in draw.parties.items()}
        self._judges = {name: (X, y) for name, (X, y) in draw.held_out.items() if len(y)}
        if not self._judges:
            raise InputError("The parties have too few rows to hold any out for retraining.")
        judge_rows = torch.tensor([self._rows[name] for name in self._judges], dtype=torch.float64)
        self._judge_weights = judge_rows / judge_rows.sum()

        self._block_rows = block_rows(list(self._rows.values()))
        self._owners, self._blocks = _cut_into_blocks(draw.parties, self._block_rows)
        self._strata = draw_coalitions(len(self._blocks), coalitions, np.random.default_rng(seed), HOST)

        self._learner = Learner(model, draw)
        _, pooled_y = pooled(draw.parties)
        self._mean_target = self._learner.targets(pooled_y).mean(0)
        # One row for each coalition, from the empty one to the full one, and one column for each judge.
        losses = [self._held_out_losses(members, seed) for members in torch.cat(self._strata)]
        self._losses = torch.tensor(losses, dtype=torch.float64)

    def values(self, *, robust: bool = True) -> dict[str, float]:
        """Each party's value in lowering the held-out DRGE or, if not `robust`, the mean held-out loss.

        The rows that fill no block are worth as much as the party's others.
        """
        excess_losses = self._losses - self._losses[-1]
        if robust:
            reducible = excess_losses[0] @ self._judge_weights
            errors = smooth_drge(excess_losses, self._judge_weights, reducible)
        else:
            errors = excess_losses @ self._judge_weights
        block_values = semivalues(lambda _: -errors[:, None], self._strata).shapley[:, 0]
        means = pd.Series(block_values.numpy()).groupby(self._owners).mean()
        return {name: float(means[name]) * rows / self._block_rows for name, rows in self._rows.items()}

    def _held_out_losses(self, members: Tensor, seed: int) -> list[float]:
        """Each judge's mean squared error under the network of the blocks that `members`, (blocks,), marks.

        With no block, the prediction is the mean of all the parties' targets.
        """
        if not members.any():
            labels = [y for _, y in self._judges.values()]
            return [float(self._learner.errors(self._mean_target.expand(len(y), -1), y).mean()) for y in labels]
        blocks = {str(block): self._blocks[block] for block in members.nonzero().flatten().tolist()}
        net = self._learner.trained(blocks, seed)
        return [float(self._learner.losses(net, rows).mean()) for rows in self._judges.values()]


def _cut_into_blocks(parties: Mapping[str, Rows], size: int) -> tuple[list[str], list[Rows]]:
    """The owner and the rows of each whole block of `size` rows."""
    owners = []
    blocks = []
    for name, (X, y) in parties.items():
        for start in range(0, len(y) - size + 1, size):
            rows = slice(start, start + size)
            owners.append(name)
            blocks.append((X[rows], y[rows]))
    return owners, blocks


def misplaced(first: Figures, second: Figures) -> float:
    """The part of the pot that changes hands between two splits of it among the parties in `first`, from 0 to 1.

    That is their total variation distance. Each split is in proportion to the positive figures, or equal if there
    are none.
    """

    def split(figures: Figures) -> Tensor:
        values = torch.tensor([figures[name] for name in first], dtype=torch.float64)
        positive = values.nan_to_num(0).clamp(min=0)
        return (positive / positive.sum()).nan_to_num(1 / len(first))

    return float((split(first) - split(second)).abs().sum() / 2)


def rank_correlation(first: Figures, second: Figures) -> float:
    """Spearman's rank correlation over the parties in `first`. It is 0 if either gives all of them the same."""
    first_values = list(first.values())
    second_values = [second[name] for name in first]
    if len(set(first_values)) == 1 or len(set(second_values)) == 1:
        return 0.0
    return float(spearmanr(first_values, second_values).statistic)


def self_agreement(truths: Sequence[Figures]) -> float:
    """The mean rank correlation between the truths of two draws; NaN with fewer than two."""
    if len(truths) < 2:
        return math.nan
    return fmean(rank_correlation(first, second) for first, second in combinations(truths, 2))
