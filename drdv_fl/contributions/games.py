"""Shapley values, from every coalition or from a sample of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

# From members, (coalitions, parties), to each coalition's worth, (coalitions,).
Game = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Estimate:
    values: Tensor  # (parties,)
    variance: Tensor  # from sampling coalitions, (parties,)

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.values + other.values, self.variance + other.variance)


def is_exact(parties: int, budget: int) -> bool:
    return bool(2**parties <= budget)


def shapley(game: Game, strata: list[Tensor]) -> Estimate:
    """Exact values if `strata` holds every coalition, and else an unbiased estimate.

    With m players, party p's value is (v(all) - v(none)) / m plus, for each size s from 1 to m - 1,
    m / (s (m - s)) times the covariance of membership of p with v over the coalitions of that size. So every
    coalition informs on every party.
    """
    parties = len(strata) - 1
    empty, *inner, grand = game(torch.cat(strata)).split([len(stratum) for stratum in strata])
    values = ((grand - empty) / parties).repeat(parties)
    variance = torch.zeros_like(values)
    for size, (members, worth) in enumerate(zip(strata[1:-1], inner, strict=True), start=1):
        terms = parties / (size * (parties - size)) * (worth - worth.mean())[:, None] * (members - size / parties)
        if len(members) == math.comb(parties, size):
            values += terms.mean(0)
        else:
            values += terms.sum(0) / (len(members) - 1)
            variance += terms.square().sum(0) / (len(members) - 1) ** 2
    return Estimate(values, variance)


def draw_coalitions(parties: int, budget: int, generator: np.random.Generator, device: torch.device) -> list[Tensor]:
    """About `budget` coalitions as rows of membership, for each size from 0 to `parties`.

    Sizes with at most `parties` coalitions are always complete. The others share the budget in proportion to
    1 / size, because a party moves a small coalition's model most.
    """
    strata: list[np.ndarray] = []
    for size in range(parties + 1):
        count = total = math.comb(parties, size)
        if not is_exact(parties, budget) and total > parties:
            portion = 1 / size / sum(1 / larger for larger in range(size, parties - 1))
            spare = budget - sum(map(len, strata[2:]))
            count = min(total, max(2, round(spare * portion)))
        if count == total:
            chosen = np.array(list(combinations(range(parties), size)), dtype=int).reshape(total, size)
        else:
            chosen = generator.random((count, parties)).argsort(axis=1)[:, :size]
        members = np.zeros((count, parties))
        np.put_along_axis(members, chosen, 1, axis=1)
        strata.append(members)
    return [torch.from_numpy(members).to(device) for members in strata]
