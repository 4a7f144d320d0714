"""Shapley values in every judge's game at once, from one shared set of coalitions.

A judge's game is played by the other parties, and a coalition's worth is minus its model's loss on the judge.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

# From members, (coalitions, parties), to each coalition's loss on each party, (coalitions, parties).
Losses = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Estimate:
    values: Tensor  # (judges, parties); a judge has no value in its own game
    variance: Tensor  # the sampling variance of each party's weighted mean over the judges, (parties,)

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.values + other.values, self.variance + other.variance)


def is_exact(parties: int, budget: int) -> bool:
    return bool(2**parties <= budget)


def shapley(losses: Losses, weights: Tensor, budget: int, generator: np.random.Generator) -> Estimate:
    """Exact values if all coalitions fit in `budget`, else an unbiased estimate from about that many.

    With m players, party p's value is (v(all) - v(none)) / m plus, for each size s from 1 to m - 1,
    m / (s (m - s)) times the covariance of membership of p with v over the coalitions of that size. So every
    coalition informs on every party, in the game of every judge outside it.

    `weights`, (judges, parties), is how each party's values will be averaged, and sets only the variance.
    """
    parties = len(weights)
    players = parties - 1
    strata = [torch.from_numpy(stratum).to(weights) for stratum in _coalitions(parties, budget, generator)]
    empty, *inner, all_but_one = (-losses(torch.cat(strata))).split([len(stratum) for stratum in strata])
    grand = ((1 - strata[-1]) * all_but_one).sum(0)

    values = ((grand - empty[0]) / players)[:, None].repeat(1, parties)
    variance = weights.new_zeros(parties)
    for size, (members, worth) in enumerate(zip(strata[1:-1], inner, strict=True), start=1):
        outside = 1 - members
        complete = len(members) == math.comb(parties, size)
        baseline = grand
        if not complete:
            # Any baseline that does not depend on the coalition itself leaves the estimate unbiased. The mean of
            # the other draws removes most of the variance.
            seen = outside * worth
            baseline = (seen.sum(0) - seen + grand) / (outside.sum(0) - outside + 1)
        scale = players / (size * (players - size)) * parties / (parties - size) / len(members)
        surprise, membership = scale * outside * (worth - baseline), members - size / players
        values += surprise.T @ membership
        if not complete:
            variance += len(members) * ((surprise @ weights) * membership).var(0)
    return Estimate(values.fill_diagonal_(0), variance)


def _coalitions(parties: int, budget: int, generator: np.random.Generator) -> list[np.ndarray]:
    """Coalitions of each size from 0 to parties - 1, as rows of membership.

    The sizes 0, 1 and parties - 1 are always complete. The others share the budget in proportion to 1 / size,
    because a party moves a small coalition's model most.
    """
    strata: list[np.ndarray] = []
    for size in range(parties):
        count = total = math.comb(parties, size)
        if not is_exact(parties, budget) and 1 < size < parties - 1:
            portion = 1 / size / sum(1 / larger for larger in range(size, parties - 1))
            spare = budget - sum(map(len, strata[2:]))
            count = min(total, max(2, round(spare * portion)))
        if count == total:
            chosen = np.array(list(combinations(range(parties), size)), dtype=int).reshape(total, size)
        else:
            chosen = generator.random((count, parties)).argsort(axis=1)[:, :size]
        members = np.zeros((count, parties), dtype=bool)
        np.put_along_axis(members, chosen, True, axis=1)
        strata.append(members)
    return strata
