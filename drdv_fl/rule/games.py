"""Shapley, Banzhaf and leave-one-out values, from every coalition or from a sample of them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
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
    parties, members = len(strata) - 1, torch.cat(strata)
    worths = torch.cat([games(part.double()) for part in members.split(COALITIONS_AT_ONCE)])
    sizes, counts, sampled, weights, chances = _constants(tuple(map(len, strata)), members.device)
    means = torch.segment_reduce(worths, "mean", lengths=counts[:, 0].long(), unsafe=True)
    shapley, variance, banzhaf = worths.new_zeros(3, parties, worths.shape[1])
    for part, worth in zip(members.split(COALITIONS_AT_ONCE), worths.split(COALITIONS_AT_ONCE), strict=True):
        stratum = part.sum(1)
        membership = (part.double() - (sizes / parties)[stratum]).T
        surprise = (worth - means[stratum]) / (counts - sampled)[stratum]
        weighted = weights[stratum] * surprise
        shapley.addmm_(membership, weighted)
        variance.addmm_(membership.square(), sampled[stratum] * weighted.square())
        banzhaf.addmm_(membership, 2 * chances[stratum] * surprise)
    last = slice(-1 - parties, -1)
    return Estimate(
        shapley=(worths[-1] - worths[0]) / parties + shapley,
        variance=variance,
        banzhaf=banzhaf + (chances * (2 * sizes / parties - 1) * means).sum(0),
        leave_one_out=worths[-1] - (~members[last]).double().T @ worths[last],
    )


@lru_cache(maxsize=4)
def _constants(counts: tuple[int, ...], device: torch.device) -> Tensor:
    """For each size: itself, its coalitions, whether they are a sample, and its Shapley and Banzhaf weights."""
    m = len(counts) - 1
    rows = [
        (s, count, count < math.comb(m, s), m / max(1, s * (m - s)), math.comb(m, s) / 2 ** (m - 1))
        for s, count in enumerate(counts)
    ]
    return torch.tensor(rows, dtype=torch.float64, device=device).T[:, :, None]


def draw_coalitions(parties: int, budget: int, generator: np.random.Generator, device: torch.device) -> list[Tensor]:
    """About `budget` coalitions as boolean rows of membership, for each size from 0 to `parties`.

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
        members = np.zeros((count, parties), dtype=bool)
        np.put_along_axis(members, chosen, True, axis=1)
        strata.append(members)
    return list(torch.from_numpy(np.concatenate(strata)).to(device).split(list(map(len, strata))))
