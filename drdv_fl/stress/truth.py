"""What the payouts should track: the Shapley values of equal blocks of rows, by retraining, summed for each party."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import HOST
from drdv_fl.rule.games import draw_coalitions, semivalues
from drdv_fl.rule.robust import smooth_drge
from drdv_fl.stress.learner import Learner
from drdv_fl.stress.population import Draw, pooled

BLOCK_ROWS = 100
MAX_BLOCKS = 128
COALITIONS = 512


def block_rows(rows: Sequence[int]) -> int:
    """The size of a block for parties with these rows: 100, or what gives each party one and all not too many."""
    size = max(min(BLOCK_ROWS, *rows), -(-sum(rows) // MAX_BLOCKS))
    if size > min(rows):
        raise InputError(
            f"The truth is limited to {MAX_BLOCKS} equal blocks of rows, so the smallest party needs {size:,} rows. "
            f"It has {min(rows):,}."
        )
    return size


class Retraining:
    """The losses, on each party's held-out patients, of the network that each coalition of blocks would train."""

    def __init__(self, model: Callable[[], nn.Module], draw: Draw, seed: int, coalitions: int = COALITIONS) -> None:
        rows = {name: len(y) for name, (_, y) in draw.parties.items()}
        judges = {name: data for name, data in draw.held_out.items() if len(data[1])}
        if not judges:
            raise InputError("The parties have too few rows to hold any out for retraining.")
        size = block_rows(list(rows.values()))
        blocks = [
            (name, (X[start : start + size], y[start : start + size]))
            for name, (X, y) in draw.parties.items()
            for start in range(0, len(y) - size + 1, size)
        ]
        self._rows = rows
        self._size = size
        self._owners = [name for name, _ in blocks]
        self._base = torch.tensor([rows[name] for name in judges]).double() / sum(rows[name] for name in judges)
        self._strata = draw_coalitions(len(blocks), coalitions, np.random.default_rng(seed), HOST)

        learner = Learner(model, draw)
        mean_label = learner.targets(pooled(draw.parties)[1]).mean(0)

        def losses(members: Tensor) -> list[float]:
            if not members.any():
                return [float((learner.targets(y) - mean_label).square().sum(1).mean()) for _, y in judges.values()]
            net = learner.trained({str(block): blocks[block][1] for block in members.nonzero().flatten()}, seed)
            return [float(learner.losses(net, data).mean()) for data in judges.values()]

        self._losses = torch.tensor(list(map(losses, torch.cat(self._strata))), dtype=torch.float64)

    def values(self, *, robust: bool = True) -> dict[str, float]:
        """Each party's value in lowering the held-out DRGE or, if not `robust`, the mean held-out loss.

        The rows that fill no block are worth as much as the party's others.
        """
        remaining = self._losses - self._losses[-1]
        errors = smooth_drge(remaining, self._base, remaining[0] @ self._base) if robust else remaining @ self._base
        blocks = semivalues(lambda _: -errors[:, None], self._strata).shapley[:, 0]
        means = pd.Series(blocks.numpy()).groupby(self._owners).mean()
        return {name: float(means[name]) * rows / self._size for name, rows in self._rows.items()}


def misplaced(first: Mapping[str, float], second: Mapping[str, float]) -> float:
    """The part of the pot that changes hands between two splits of it among the parties in `first`.

    Each split is in proportion to the positive figures, or equal if there are none.
    """

    def split(figures: Mapping[str, float]) -> Tensor:
        positive = torch.tensor([figures[name] for name in first], dtype=torch.float64).nan_to_num(0).clamp(min=0)
        return (positive / positive.sum()).nan_to_num(1 / len(first))

    return float((split(first) - split(second)).abs().sum() / 2)


def rank_correlation(first: Mapping[str, float], second: Mapping[str, float]) -> float:
    """Spearman's, over the parties. It is 0 if either gives all of them the same."""
    ranks = pd.DataFrame([first, second]).T.rank().to_numpy()
    return float(np.corrcoef(ranks.T)[0, 1]) if np.ptp(ranks, axis=0).all() else 0.0


def self_agreement(truths: Sequence[Mapping[str, float]]) -> float:
    """The mean rank correlation between the truths of two draws; NaN with fewer than two."""
    return fmean([rank_correlation(*pair) for pair in combinations(truths, 2)] or [np.nan])
