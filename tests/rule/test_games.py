from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drdv_fl.rule.games import draw_coalitions, semivalues
from tests import brute_force


def game(parties, seed):
    """Diminishing returns, with interactions."""
    effects = torch.from_numpy(np.random.default_rng(seed).uniform(0.2, 2, size=(parties, 3)))
    return lambda members: 0.01 * (members @ effects).sin() - 1 / (1 + members @ effects)


def play(worth, parties, budget, seed=0):
    return semivalues(worth, draw_coalitions(parties, budget, np.random.default_rng(seed), torch.device("cpu")))


@given(parties=st.integers(2, 6), seed=st.integers(0, 999))
def test_exact_values_equal_the_definition(parties, seed):
    worth, players = game(parties, seed), range(parties)
    estimate = play(worth, parties, 2**parties)

    def of_group(group):
        return worth(torch.tensor([float(p in group) for p in players]).double()).numpy()

    assert not estimate.variance.any()
    for p in players:
        others = [other for other in players if other != p]
        groups = [group for size in range(parties) for group in combinations(others, size)]
        marginals = [of_group((*group, p)) - of_group(group) for group in groups]
        assert estimate.shapley[p].numpy() == pytest.approx(brute_force.shapley(of_group, players, p))
        assert estimate.banzhaf[p].numpy() == pytest.approx(np.mean(marginals, axis=0))
        assert estimate.leave_one_out[p].numpy() == pytest.approx(marginals[-1])


def test_sampling_is_unbiased_and_its_standard_error_is_calibrated():
    worth = game(11, 0)
    exact, draws = play(worth, 11, 2**11), [play(worth, 11, 200, seed) for seed in range(200)]
    for name in ("banzhaf", "shapley"):
        errors = torch.stack([getattr(estimate, name) for estimate in draws]) - getattr(exact, name)
        assert (errors.mean(0).abs() < 4 * errors.std(0) / len(draws) ** 0.5).all()
    claimed = torch.stack([estimate.variance for estimate in draws]).mean(0).sqrt()
    assert (claimed / errors.std(0)).numpy() == pytest.approx(1, abs=0.25)


def test_the_number_of_coalitions_grows_linearly():
    assert sum(map(len, draw_coalitions(200, 512, np.random.default_rng(0), torch.device("cpu")))) <= 512 + 4 * 200
