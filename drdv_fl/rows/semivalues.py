"""Shapley and Banzhaf values with deviation as the marginal contribution."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.spelling import one_of
from drdv_fl.numerics.arrays import HOST, Device, like
from drdv_fl.rows.arguments import checked_problem, grouped
from drdv_fl.rows.deviation import deviations

EXACT_PLAYERS = 10


def deviation_semivalues(
    K: Any,
    Y: Any,
    ridge: float,
    kind: Literal["shapley", "banzhaf"] = "shapley",
    *,
    groups: Any = None,
    samples: int = 32,
    seed: int = 0,
    device: Device = "auto",
) -> Any:
    """Each row's or group's mean deviation over the coalitions that it could be in.

    Shapley's mean gives each size of coalition the same weight, and Banzhaf's each coalition. Both are exact up to 10
    players. Beyond that they are unbiased estimates from `samples` coalitions for each. The rest is as in
    `model_deviation`.
    """
    kernel, labels = checked_problem(K, Y, ridge, device)
    shapley = one_of(kind, ("shapley", "banzhaf"), "kind") == "shapley"
    if samples < 1:
        raise InputError(f"samples must be at least 1, got {samples}.")
    members = None if groups is None else grouped(groups, len(kernel))
    players = list(members.values()) if members else torch.arange(len(kernel), device=HOST).split(1)
    values = kernel.new_zeros(len(players))
    for coalition, weights in _coalitions(len(players), shapley, samples, np.random.default_rng(seed)):
        rows = torch.cat([players[p] for p in coalition])
        parts = torch.arange(len(rows), device=HOST).split([len(players[p]) for p in coalition]) if members else None
        found = deviations(kernel[rows[:, None], rows], labels[rows], ridge, parts)
        values[coalition] += found * found.new_tensor(weights)
    return dict(zip(members, values.tolist(), strict=True)) if members else like(values, K)


def _coalitions(
    players: int, shapley: bool, samples: int, generator: np.random.Generator
) -> Iterator[tuple[list[int], NDArray[np.float64]]]:
    """Coalitions, with the weight of each member's deviation. One fit gives those of all its members."""
    if players <= EXACT_PLAYERS:
        for size in range(1, players + 1):
            weight = 1 / (players * math.comb(players - 1, size - 1)) if shapley else 2.0 ** (1 - players)
            yield from ((list(chosen), np.full(size, weight)) for chosen in combinations(range(players), size))
        return
    for sample in range(samples):
        others = (sample + generator.random()) / samples * players if shapley else generator.binomial(players - 1, 0.5)
        size, order = 1 + min(int(others), players - 1), generator.permutation(players)
        # Windows of a random order cover every player once. The last is filled up with players that do not count.
        for start in range(0, players, size):
            places = np.arange(start, start + size)
            yield order[places % players].tolist(), (places < players) / samples
