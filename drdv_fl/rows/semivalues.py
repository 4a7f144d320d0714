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
from drdv_fl.numerics.arrays import HOST, Device, as_given_type
from drdv_fl.rows.arguments import checked_problem, grouped
from drdv_fl.rows.deviation import deviations

EXACT_PLAYERS = 10

# The members of a coalition, and the weight of each one's deviation in its value. One fit gives all those deviations.
WeightedCoalition = tuple[list[int], NDArray[np.float64]]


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

    These are semivalues (Dubey, Neyman and Weber, 1981), in which a player's marginal contribution to a coalition is
    its deviation within that coalition. They are exact up to 10 players, and unbiased estimates beyond.

    Parameters
    ----------
    K, Y, ridge
        As in `model_deviation`.
    kind : "shapley" or "banzhaf"
        Shapley's mean gives each size of coalition the same weight, and Banzhaf's each coalition.
    groups : array of shape (n,) or None
        Each row's group. The players are then the groups, and otherwise the rows.
    samples : int
        The number of coalitions for each player in an estimate.
    seed : int
        The seed of those coalitions.
    device : str or torch.device
        Where to compute. By default, on CUDA if there is a card.

    Returns
    -------
    array of shape (n,), or dict
        Each row's value; a tensor if `K` is one, else a NumPy array. With `groups`, each group's.
    """
    kernel, labels = checked_problem(K, Y, ridge, device)
    shapley = one_of(kind, ("shapley", "banzhaf"), "kind") == "shapley"
    if samples < 1:
        raise InputError(f"samples must be at least 1, got {samples}.")
    members = None if groups is None else grouped(groups, len(kernel))
    rows_of = list(members.values()) if members else torch.arange(len(kernel), device=HOST).split(1)
    players = len(rows_of)
    if players <= EXACT_PLAYERS:
        coalitions = _all_coalitions(players, shapley)
    else:
        coalitions = _sampled_coalitions(players, shapley, samples, np.random.default_rng(seed))

    values = kernel.new_zeros(players)
    for coalition, weights in coalitions:
        rows = torch.cat([rows_of[player] for player in coalition])
        inner_groups = None  # each member's positions among the coalition's rows
        if members:
            sizes = [len(rows_of[player]) for player in coalition]
            inner_groups = torch.arange(len(rows), device=HOST).split(sizes)
        found = deviations(kernel[rows[:, None], rows], labels[rows], ridge, inner_groups)
        values[coalition] += found * found.new_tensor(weights)
    return dict(zip(members, values.tolist(), strict=True)) if members else as_given_type(values, K)


def _all_coalitions(players: int, shapley: bool) -> Iterator[WeightedCoalition]:
    """Every coalition. Of p players, each is in C(p - 1, size - 1) coalitions of a size, and in 2^(p - 1) in all."""
    for size in range(1, players + 1):
        weight = 1 / (players * math.comb(players - 1, size - 1)) if shapley else 2.0 ** (1 - players)
        for coalition in combinations(range(players), size):
            yield list(coalition), np.full(size, weight)


def _sampled_coalitions(
    players: int, shapley: bool, samples: int, generator: np.random.Generator
) -> Iterator[WeightedCoalition]:
    """Coalitions in which each player counts `samples` times.

    A player's number of partners is uniform for Shapley's mean, and stratified over the samples to lower the variance.
    For Banzhaf's it is binomial, as each other player joins with a chance of one half.
    """
    for sample in range(samples):
        if shapley:
            quantile = (sample + generator.random()) / samples
            partners = min(int(quantile * players), players - 1)
        else:
            partners = int(generator.binomial(players - 1, 0.5))
        size = 1 + partners
        order = generator.permutation(players)
        # Windows of a random order cover every player once. The last is filled up with players that do not count.
        for start in range(0, players, size):
            places = np.arange(start, start + size)
            counts = places < players
            yield order[places % players].tolist(), counts / samples
