"""Each party's DRGE gain: its Shapley value to the judges, weighted towards those served worst."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from drdv_fl.contributions.games import is_exact, shapley
from drdv_fl.contributions.moments import Moments
from drdv_fl.contributions.ridge import fit, losses
from drdv_fl.contributions.robust import worst_case_weights
from drdv_fl.contributions.screen import Pool

EPSILON = 0.25
COARSE_AXES = 64
COARSE_BUDGET_FACTOR = 32


@dataclass(frozen=True)
class Gains:
    by_judge: Tensor  # Shapley values, (judges, parties)
    judge_weights: Tensor  # zero for a party that is no judge, (parties,)
    error: Tensor  # the standard error of sampling coalitions, (parties,)

    def mean(self, without: int | None = None) -> Tensor:
        """The gains, (parties,), optionally as they would be without one judge."""
        weights = self.judge_weights.clone()
        if without is not None:
            weights[without] = 0
        return (_averaging(weights) * self.by_judge).sum(0)


def drge_gains(pool: Pool, coalitions: int, seed: int) -> Gains:
    """Play the judges' games, fitting about `coalitions` full-size models at most."""
    judge_weights = torch.zeros_like(pool.loss)
    if pool.judges.any():
        judge_weights[pool.judges] = worst_case_weights(pool.loss[pool.judges], EPSILON)
    play = partial(shapley, weights=_averaging(judge_weights), generator=np.random.default_rng(seed % 2**64))

    def game(moments: Moments, members: Tensor) -> Tensor:
        return losses(moments, fit(moments, pool.ridge, members))

    # Every model lies in the span of the pooled features, so a small span gives the same losses for less work.
    width, rank = pool.basis.shape
    full = partial(game, pool.moments.projected(pool.basis) if rank < 0.8 * width else pool.moments)
    if is_exact(len(pool.moments), coalitions):
        estimate = play(full, budget=coalitions)
    else:
        # Shapley values are linear in the game. Most of it is played cheaply, on the leading principal axes and
        # over many coalitions; full-size fits are spent only on what that leaves out.
        coarse = partial(game, pool.moments.projected(pool.basis[:, :COARSE_AXES]))
        estimate = play(coarse, budget=COARSE_BUDGET_FACTOR * coalitions)
        estimate += play(lambda members: full(members) - coarse(members), budget=coalitions)
    return Gains(estimate.values, judge_weights, estimate.variance.sqrt())


def _averaging(judge_weights: Tensor) -> Tensor:
    """The weight of each judge for each party, (judges, parties). No party judges itself."""
    weights = judge_weights[:, None].repeat(1, len(judge_weights)).fill_diagonal_(0)
    return (weights / weights.sum(0)).nan_to_num(0.0)
