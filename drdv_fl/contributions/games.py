"""Shapley, Banzhaf and leave-one-out values, from every coalition or from a sample of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

COALITIONS_AT_ONCE = 2048

# From members, (coalitions, parties), to each coalition's worth in one or more games, (coalitions, games).
Games = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Estimate:
    """Each tensor is (parties, games)."""

    shapley: Tensor
    variance: Tensor  # of the Shapley, Banzhaf and leave-one-out values, from sampling coalitions
    banzhaf: Tensor
    leave_one_out: Tensor

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def is_exact(parties: int, budget: int) -> bool:
    return bool(2**parties <= budget)


def semivalues(games: Games, strata: list[Tensor]) -> Estimate:
    """Exact values if `strata` holds every coalition, and else unbiased estimates.

    Among the coalitions of size s, let c be the covariance of party p's membership with the worth v. With m players,
    p's Shapley value is (v(all) - v(none)) / m plus the sum over s of c m / (s (m - s)). Its Banzhaf value is the sum
    of (2 c + (2 s / m - 1) mean(v)) C(m, s) / 2^(m - 1). So every coalition informs on every party.
    """
    parties = len(strata) - 1
    worths = torch.cat([games(part) for part in torch.cat(strata).split(COALITIONS_AT_ONCE)]).split(
        [len(stratum) for stratum in strata]
    )
    shapley = ((worths[-1] - worths[0]) / parties).repeat(parties, 1)
    variance, banzhaf = torch.zeros_like(shapley), torch.zeros_like(shapley)
    for size, (members, worth) in enumerate(zip(strata, worths, strict=True)):
        complete, mean = len(members) == math.comb(parties, size), worth.mean(0)
        membership, surprise = (members - size / parties).T, (worth - mean) / (len(members) - (not complete))
        covariance = membership @ surprise
        weight = parties / max(1, size * (parties - size))
        shapley += weight * covariance
        banzhaf += (2 * covariance + (2 * size / parties - 1) * mean) * (math.comb(parties, size) / 2 ** (parties - 1))
        if not complete:
            variance += weight**2 * membership.square() @ surprise.square()
    return Estimate(shapley, variance, banzhaf, worths[-1] - (1 - strata[-2]).T @ worths[-2])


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
            # NumPy promises the same stream in every version only for the raw words, and an auditor must redraw them.
            chosen = generator.bit_generator.random_raw((count, parties)).argsort(axis=1)[:, :size]
        members = np.zeros((count, parties))
        np.put_along_axis(members, chosen, 1, axis=1)
        strata.append(members)
    return [torch.from_numpy(members).to(device) for members in strata]
