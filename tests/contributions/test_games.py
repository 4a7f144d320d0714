import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drdv_fl.contributions.games import shapley
from tests import brute_force


def game(parties, seed):
    """Losses with diminishing returns, and interactions that differ by judge."""
    effects = torch.from_numpy(np.random.default_rng(seed).uniform(0.2, 2, size=(parties, parties)))
    return lambda members: 1 / (1 + members @ effects) + 0.01 * (members @ effects.T).sin()


def play(losses, parties, budget, seed=0):
    weights = (1 - torch.eye(parties, dtype=torch.float64)) / (parties - 1)
    estimate = shapley(losses, weights, budget, np.random.default_rng(seed))
    return estimate, (weights * estimate.values).sum(0)


@given(parties=st.integers(2, 5), seed=st.integers(0, 999))
def test_exact_values_equal_the_definition(parties, seed):
    losses = game(parties, seed)
    estimate, _ = play(losses, parties, 2**parties)
    assert not estimate.variance.any()
    for judge in range(parties):
        players = [party for party in range(parties) if party != judge]

        def worth(group, judge=judge):
            return -float(losses(torch.tensor([float(p in group) for p in range(parties)]).double())[judge])

        for player in players:
            assert estimate.values[judge, player] == pytest.approx(brute_force.shapley(worth, players, player))


def test_sampling_is_unbiased_and_its_standard_error_is_calibrated():
    losses = game(11, 0)
    exact = play(losses, 11, 2**11)[1]
    draws = [play(losses, 11, 200, seed) for seed in range(200)]
    errors = torch.stack([gains - exact for _, gains in draws])
    claimed = torch.stack([estimate.variance for estimate, _ in draws]).mean(0).sqrt()
    assert (errors.mean(0).abs() < 4 * errors.std(0) / len(draws) ** 0.5).all()
    assert (claimed / errors.std(0)).tolist() == pytest.approx([1] * 11, abs=0.25)


def test_the_number_of_coalitions_grows_linearly():
    fitted = []
    play(lambda members: fitted.append(len(members)) or members.sum(1, keepdim=True) * members, 200, 512)
    assert sum(fitted) <= 512 + 4 * 200
