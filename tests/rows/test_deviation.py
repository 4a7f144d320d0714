from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drdv_fl import RBF, InputError, LinearKernel, deviation_semivalues, model_deviation, ntk, row_deviation, uniqueness
from tests import brute_force, cases


@given(seed=st.integers(0, 999), n=st.integers(2, 20), outputs=st.integers(1, 3), ridge=st.sampled_from([0, 0.01, 5]))
def test_row_deviation_equals_the_refit_formula(seed, n, outputs, ridge):
    generator = np.random.default_rng(seed)
    F = generator.normal(size=(n, 30))
    Y = generator.normal(size=(n, outputs))
    expected = [brute_force.refit_deviation(F @ F.T, Y, ridge, [row]) for row in range(n)]
    np.testing.assert_allclose(model_deviation(F @ F.T, Y, ridge), expected, rtol=1e-6)


@pytest.mark.parametrize("ridge", [1e-6, 1e-3, 1e12])
def test_it_keeps_its_digits_with_repeated_rows_and_extreme_ridges(ridge):
    generator = np.random.default_rng(0)
    F = np.repeat(generator.normal(size=(10, 4)), 2, axis=0)
    y = generator.normal(size=20)

    def weights(rows):
        return np.linalg.solve(F[rows].T @ F[rows] + ridge * np.eye(4), F[rows].T @ y[rows])

    expected = [np.linalg.norm(weights(np.arange(20)) - weights(np.arange(20) != row)) for row in range(20)]
    np.testing.assert_allclose(model_deviation(F @ F.T, y, ridge), expected, rtol=1e-6)


def test_a_tensor_gives_a_tensor():
    torch.testing.assert_close(model_deviation(torch.eye(2), [2, -4], 1), torch.tensor([1.0, 2.0]).double())


@pytest.mark.parametrize(
    ("K", "ridge", "message"),
    [
        (np.eye(3), 1, r"\(n, n\)"),
        (np.tri(2), 1, "symmetric"),
        (-3 * np.eye(2), 1, "semidefinite"),
        (np.eye(2), -1, "ridge"),
    ],
)
def test_bad_input_names_its_cause(K, ridge, message):
    with pytest.raises(InputError, match=message):
        model_deviation(K, [1, 2], ridge)


def least_squares(F, Y, ridge, kept):
    """The weights of least norm, by a solver that never forms a kernel."""
    padded = (
        np.vstack([F[kept], ridge**0.5 * np.eye(F.shape[1])]),
        np.vstack([Y[kept], np.zeros((F.shape[1], Y.shape[1]))]),
    )
    return np.linalg.lstsq(*padded, rcond=1e-10)[0]


@given(
    seed=st.integers(0, 999),
    distinct=st.integers(2, 12),
    width=st.sampled_from([3, 16]),
    ridge=st.sampled_from([0, 1e-9, 1e-4, 2]),
    size=st.sampled_from([1, 3, 40]),
)
def test_rows_and_groups_equal_refitting_with_repeats_and_any_ridge(seed, distinct, width, ridge, size):
    generator = np.random.default_rng(seed)
    count = max(distinct + 4, 2 * size)
    F = generator.normal(size=(distinct, width)).astype("f4").astype(float)[np.arange(count) % distinct]
    Y = generator.normal(size=(count, 2))
    groups = generator.permutation(count) // size
    whole = least_squares(F, Y, ridge, groups >= 0)
    expected = {g: np.linalg.norm(whole - least_squares(F, Y, ridge, groups != g)) for g in groups.tolist()}
    routes = [
        lambda **given: model_deviation(F @ F.T, Y, ridge, **given),
        lambda **given: row_deviation(LinearKernel(), F, Y, ridge, features=16, **given),
    ]
    for route in routes:
        assert route(groups=groups) == pytest.approx(expected, rel=1e-5, abs=1e-7)
        if size == 1:
            assert route() == pytest.approx([expected[g] for g in groups], rel=1e-5, abs=1e-7)


def test_a_network_is_valued_at_its_own_weights_with_classes_as_indicators():
    X, y = cases.rows(60)
    net = cases.net64()
    K = ntk(net, X)
    expected = model_deviation(K, np.eye(3)[y], 0.1 * K.diagonal().mean())
    assert row_deviation(net, X, np.array(["a", "b", "c"])[y]) == pytest.approx(expected)


def test_features_approach_the_exact_kernel_and_take_over_on_many_rows(monkeypatch):
    X, y = cases.rows(3000, task="regression")
    exact = row_deviation(RBF(3), X, y)
    monkeypatch.setattr("drdv_fl.rows.from_model.EXACT_ROWS", 2999)
    sketched = row_deviation(RBF(3), X, y)
    assert 0.98 < np.corrcoef(exact, sketched)[0, 1] < 1 - 1e-9


@pytest.mark.parametrize("size", [1, 2])
def test_exact_semivalues_equal_their_definitions(size):
    generator = np.random.default_rng(0)
    F = generator.normal(size=(6, 4))
    Y = generator.normal(size=(6, 1))
    groups = np.arange(6) // size
    players = range(6 // size)

    def marginal(others):
        return np.linalg.norm(
            np.subtract(*(least_squares(F, Y, 0.1, np.isin(groups, x)) for x in ([0, *others], others)))
        )

    by_size = [[marginal(others) for others in combinations(players[1:], count)] for count in players]
    for kind, expected in {
        "shapley": np.mean(list(map(np.mean, by_size))),
        "banzhaf": np.concatenate(by_size).mean(),
    }.items():
        found = deviation_semivalues(F @ F.T, Y, 0.1, kind, groups=groups if size > 1 else None)
        assert found[0] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["shapley", "banzhaf"])
def test_sampled_semivalues_approach_the_exact_ones(kind, monkeypatch):
    X, y = cases.rows(7, task="regression")
    exact = deviation_semivalues(RBF(3)(X), y, 0.1, kind)
    monkeypatch.setattr("drdv_fl.rows.semivalues.EXACT_PLAYERS", 6)
    assert deviation_semivalues(RBF(3)(X), y, 0.1, kind, samples=1500) == pytest.approx(exact, rel=0.08)


def test_uniqueness_counts_and_measures_the_rows_with_the_same_label():
    X, y = cases.rows(30)
    found = uniqueness(X @ X.T, y)
    same = y[:, None] == y
    assert found.scarcity == pytest.approx(1 / same.sum(1))
    assert found.dissimilarity == pytest.approx((np.linalg.norm(X[:, None] - X, axis=2) * same).sum(1))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"y": [1.0]}, "a label for each"), ({"groups": [1, 2]}, "groups must"), ({"features": 3}, "features must")],
)
def test_bad_rows_name_their_cause(change, message):
    X, y = cases.rows(9)
    with pytest.raises(InputError, match=message):
        row_deviation(cases.net, **{"X": X, "y": y} | change)
