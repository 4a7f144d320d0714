"""What the payouts should track: the Shapley value of held-out DRGE, with the network retrained on every coalition."""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, compress
from statistics import fmean

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from drdv_fl.arrays import HOST
from drdv_fl.contributions.gains import EPSILON
from drdv_fl.contributions.games import draw_coalitions, semivalues
from drdv_fl.contributions.robust import worst_case
from drdv_fl.errors import InputError
from drdv_fl.stress.learner import Learner
from drdv_fl.stress.population import Draw, pooled

MAX_PARTIES = 8


def check_truth_size(parties: int) -> None:
    if parties > MAX_PARTIES:
        raise InputError(f"Retraining on every coalition is limited to {MAX_PARTIES} parties, got {parties}.")


def drge_over_hospitals(losses: Sequence[Tensor]) -> Tensor:
    """From each hospital's losses, (coalitions, rows), to the DRGE that the rule estimates, (coalitions,).

    The worst case over single patients would not do: where labels are noisy, it favours a model that learnt nothing.
    """
    return worst_case(torch.stack([part.mean(1) for part in losses], dim=1), EPSILON)


class Retraining:
    """The held-out losses of the network that each coalition of a draw would train."""

    def __init__(self, model: Callable[[], nn.Module], draw: Draw, seed: int) -> None:
        check_truth_size(count := len(draw.parties))
        self._draw, learner, held_out = draw, Learner(model, draw), pooled(draw.held_out)
        if not len(held_out[1]):
            raise InputError("The parties have too few rows to hold any out for retraining.")
        self._strata = draw_coalitions(count, 2**count, np.random.default_rng(), HOST)
        coalitions = (dict(compress(draw.parties.items(), members)) for members in torch.cat(self._strata).tolist())
        self._losses = torch.stack([learner.losses(learner.trained(rows, seed), held_out) for rows in coalitions])

    def values(self, error: Callable[[Sequence[Tensor]], Tensor] = drge_over_hospitals) -> dict[str, float]:
        """Each party's Shapley value in lowering `error`."""
        held = [len(y) for _, y in self._draw.held_out.values() if len(y)]
        worth = -error(self._losses.double().split(held, dim=1))
        values = semivalues(lambda _: worth[:, None], self._strata).shapley[:, 0]
        return dict(zip(self._draw.parties, values.tolist(), strict=True))


def rank_correlation(first: Mapping[str, float], second: Mapping[str, float]) -> float:
    """Spearman's, over the parties. It is 0 if either gives all of them the same."""
    ranks = pd.DataFrame([first, second]).T.rank().to_numpy()
    return float(np.corrcoef(ranks.T)[0, 1]) if np.ptp(ranks, axis=0).all() else 0.0


def self_agreement(truths: Sequence[Mapping[str, float]]) -> float:
    """The mean rank correlation between the truths of two draws; NaN with fewer than two."""
    return fmean([rank_correlation(*pair) for pair in combinations(truths, 2)] or [np.nan])
