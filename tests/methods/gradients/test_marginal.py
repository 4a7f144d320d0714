"""The closed forms against refitting on the rows."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from drdv_fl import RewardPolicy, allocate
from drdv_fl.methods.gradients.server import coalitions
from drdv_fl.methods.gradients.server.marginal import Path
from drdv_fl.methods.gradients.server.moments import Moments
from tests import brute_force, cases

CONSORTIA = {
    "seed": st.integers(0, 99),
    "sizes": st.lists(st.integers(70, 120), min_size=2, max_size=4),
    "axes": st.sampled_from([10, 128]),
}
each_task = pytest.mark.parametrize("task", cases.TASKS)


def valued(seed, sizes, axes, task):
    """The valuation, and the rows that it should follow from."""
    parties = cases.parties(sizes, seed, task)
    with cases.changed_rule(axes=axes):
        v = cases.value(parties)
    assert v.judges == tuple(parties) and list(v.rows.values()) == sizes
    return v, brute_force.prepared_rows(cases.net64, parties, axes)


def moments_of(rows):
    sums = [(float(len(F)), F.T @ F, F.T @ Y, Y.T @ Y) for F, Y in rows]
    return Moments(*(torch.from_numpy(np.array(part)) for part in zip(*sums, strict=True)))


@each_task
@settings(max_examples=10)
@given(**CONSORTIA)
def test_the_values_add_up_to_the_fall_in_drge(task, seed, sizes, axes):
    v, raw = valued(seed, sizes, axes, task)
    error = brute_force.robust_error(raw, v.ridge)
    assert sum(v.drge_gain.values()) == pytest.approx(error(np.zeros(len(raw))) - error(np.ones(len(raw))), rel=1e-4)


@each_task
@settings(max_examples=3)
@given(**CONSORTIA)
def test_each_value_equals_finite_differences_along_the_path(task, seed, sizes, axes):
    v, raw = valued(seed, sizes, axes, task)
    expected = brute_force.aumann_shapley(brute_force.robust_error(raw, v.ridge), len(raw))
    assert list(v.drge_gain.values()) == pytest.approx(expected, rel=1e-3)
    on_b = brute_force.aumann_shapley(lambda t: brute_force.losses_at(raw, v.ridge, t)[1], len(raw))
    assert [v.helps[name]["b"] for name in raw] == pytest.approx(on_b, rel=1e-3, abs=1e-6)


@each_task
@given(seed=st.integers(0, 99), part=st.floats(0.05, 0.95))
def test_no_value_changes_when_a_party_is_cut_into_like_parts(task, seed, part):
    moments = moments_of(brute_force.prepared_rows(cases.net64, cases.parties(seed=seed, task=task)).values())
    cut = moments.select([0, 0, 1, 2]).weighted(torch.tensor([part, 1 - part, 1, 1], dtype=torch.float64))
    ridge = torch.tensor(0.5, dtype=torch.float64)
    whole, parts = (Path(x, ridge).values()[0].tolist() for x in (moments, cut))
    assert parts == pytest.approx([part * whole[0], (1 - part) * whole[0], *whole[1:]])


@each_task
@settings(max_examples=5)
@given(seed=st.integers(0, 99), cut=st.integers(200, 600))
def test_cutting_a_partys_rows_in_two_leaves_its_value(task, seed, cut):
    """The two parts judge apart and have their own means, so this holds only nearly."""
    parties = cases.parties((800, 300, 500), seed, task)
    X, y = parties["a"]
    whole = cases.value(parties).drge_gain
    parts = cases.value(parties | {"a": (X[:cut], y[:cut]), "z": (X[cut:], y[cut:])}).drge_gain
    parts["a"] += parts.pop("z")
    assert parts == pytest.approx(whole, rel=0.03)


@each_task
def test_the_standard_error_is_the_scatter_of_a_value_over_fresh_patients(task):
    parties = cases.parties((150, 2000, 2000), task=task)
    summaries = {name: cases.summary(rows) for name, rows in parties.items()}
    found = [cases.score(summaries | {"a": cases.summary(cases.rows(150, seed, task))}) for seed in range(10, 50)]
    scatter = np.std([v.drge_gain["a"] for v in found])
    assert 0.5 < scatter / np.mean([v.gain_error["a"] for v in found]) < 1.6


@each_task
@settings(max_examples=4)
@given(**CONSORTIA)
def test_the_deviation_and_the_shapley_values_of_parties_equal_refitting(task, seed, sizes, axes):
    v, raw = valued(seed, sizes, axes, task)
    F, Y = brute_force.pooled(raw, raw)
    for name, rows in zip(raw, np.split(np.arange(len(F)), np.cumsum(sizes)), strict=False):
        assert v.deviation[name] == pytest.approx(brute_force.refit_deviation(F @ F.T, Y, v.ridge, rows), rel=1e-5)
    worth = partial(brute_force.worth, raw, ridge=2 * v.ridge)
    assert v.exact and v.shapley == pytest.approx({x: brute_force.shapley(worth, raw, x) for x in raw}, abs=1e-6)


@pytest.mark.parametrize("sizes", [(20, 22), (60, 90)])
def test_the_ridge_is_the_mean_under_the_marginal_likelihood(sizes):
    parties = cases.parties(sizes, task="regression")
    F, Y = brute_force.pooled(brute_force.prepared_rows(cases.net64, parties), parties)

    def log_likelihood(ridge):
        covariance = np.eye(len(F)) + F @ F.T / ridge
        return -(len(F) * np.log((Y.T @ np.linalg.solve(covariance, Y)).item()) + np.linalg.slogdet(covariance)[1]) / 2

    ridges = np.square(F).sum() * np.logspace(-9, 2, 177)
    expected = np.exp(softmax(list(map(log_likelihood, ridges))) @ np.log(ridges))
    assert cases.value(parties).ridge == pytest.approx(expected, rel=1e-4)


def test_sampled_shapley_values_lie_within_their_standard_errors_of_the_exact_ones():
    parties = cases.parties(range(50, 150, 10), task="regression")
    exact, sampled = (cases.value(parties, features=128, coalitions=n).semivalues for n in (1024, 24))
    assert exact.exact and not sampled.exact and not any(exact.error.values())
    for name, error in sampled.error.items():
        assert 0 < abs(sampled.shapley[name] - exact.shapley[name]) < 4 * error


def test_no_coalition_is_fitted_until_the_values_of_whole_parties_are_read():
    with mock.patch("drdv_fl.methods.gradients.server.coalitions.worth", wraps=coalitions.worth) as worth:
        v = cases.value(cases.parties())
        allocate(v, RewardPolicy(100, "EUR"))
        assert not worth.called
        allocate(v, RewardPolicy(100, "EUR", "banzhaf"))
        assert v.shapley and v.leave_one_out and worth.call_count == 1
