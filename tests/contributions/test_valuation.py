import math
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

from drdv_fl import RBF, ConsortiumError, InputError, RewardPolicy, allocate, value_parties, write_report
from drdv_fl.contributions.gains import game_ridge
from drdv_fl.contributions.scoring import value_summaries
from drdv_fl.contributions.screen import gather_pool
from drdv_fl.contributions.stack import stack
from drdv_fl.identity.secret import Secret
from drdv_fl.summary.summary import pack
from tests import brute_force, cases

TASKS = st.sampled_from(["classification", "regression"])
FIGURES = ["shares", "neutral_shares", "deviation", "drge_gain", "agreement", "held"]


def value(parties, **settings):
    return value_parties(cases.net64, parties, features=cases.FEATURES, **settings)


def assert_same(first, second, tolerance=1e-8):
    for figure in FIGURES:
        assert getattr(first, figure) == pytest.approx(getattr(second, figure), abs=tolerance, nan_ok=True), figure


@settings(max_examples=10)
@given(
    seed=st.integers(0, 99),
    sizes=st.lists(st.integers(50, 90), min_size=2, max_size=4),
    task=TASKS,
    axes=st.sampled_from([10, 128]),
)
def test_every_score_equals_refitting_on_raw_features(seed, sizes, task, axes):
    parties = cases.parties(sizes, seed, task)
    with mock.patch("drdv_fl.contributions.screen.AXES", axes):
        v = value(parties)
        everyone = stack([cases.summary(data) for data in parties.values()], torch.device("cpu"))
        ridge = game_ridge(gather_pool(everyone, range(len(sizes))).moments)
    assert v.exact and v.judges == tuple(parties) and list(v.rows.values()) == sizes

    raw = brute_force.raw_consortium(cases.net64, parties)
    F, Y = brute_force.pooled(raw, raw)
    for name, rows in zip(raw, np.split(np.arange(len(F)), np.cumsum(sizes)), strict=False):
        assert v.deviation[name] == pytest.approx(brute_force.refit_deviation(F @ F.T, Y, v.ridge, rows), rel=1e-6)
    worth = partial(brute_force.worth, brute_force.leading_axes(raw, axes), ridge=ridge)
    assert v.drge_gain == pytest.approx({name: brute_force.shapley(worth, raw, name) for name in raw}, abs=1e-6)

    def on_b(group):
        condensed = brute_force.leading_axes(raw, axes)
        return -min(brute_force.held_out_loss(condensed, members, "b", ridge) for members in (group, ()))

    assert v.helps["a"]["b"] == pytest.approx(brute_force.shapley(on_b, raw, "a"), abs=1e-6)


@pytest.mark.parametrize("sizes", [(20, 22), (60, 90)])
def test_the_ridge_maximises_the_marginal_likelihood(sizes):
    parties = cases.parties(sizes, task="regression")
    F, Y = brute_force.pooled(brute_force.raw_consortium(cases.net64, parties), parties)

    def likelihood(ridge):
        covariance = np.eye(len(F)) + F @ F.T / ridge
        return -len(F) * np.log((Y.T @ np.linalg.solve(covariance, Y)).item()) - np.linalg.slogdet(covariance)[1]

    assert likelihood(value(parties).ridge) > max(map(likelihood, np.logspace(-4, 4, 200))) - 0.01


def test_shares_follow_the_documented_rule():
    v = value(cases.parties((40, 50, 100, 200, 400, 400), task="regression"))
    rows, gain, quality, neutral = (
        np.array(list(x.values())) for x in (v.rows, v.drge_gain, v.quality, v.neutral_shares)
    )
    bonus = np.exp(((gain - gain.mean()) / np.sqrt(np.mean(gain**2))).clip(-2, 2) / 2)
    scored = neutral * rows**0.25 * quality * bonus
    expected = v.evidence * scored / scored.sum() + (1 - v.evidence) * neutral
    assert 0.5 < v.evidence < 1 and list(v.shares.values()) == pytest.approx(expected)
    assert v.shares["f"] > v.shares["c"] > v.shares["a"]


@pytest.mark.parametrize("coalitions", [512, 16])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_blinding_changes_no_figure(monkeypatch, task, coalitions):
    parties = cases.parties((50, 60, 70, 80, 90, 100), task=task)
    blinded = value_parties(cases.net64, parties, features=96, coalitions=coalitions)
    for module in ("gram", "blinding"):
        monkeypatch.setattr(
            f"drdv_fl.summary.{module}.rotation", lambda size, _, device: torch.eye(size).double().to(device)
        )
    plain = value_parties(cases.net64, parties, features=96, coalitions=coalitions)
    assert_same(plain, blinded)
    assert all(plain.intervals[name] == pytest.approx(blinded.intervals[name], abs=1e-6) for name in parties)


@pytest.mark.parametrize("model", [cases.wide_net, RBF(4), RandomForestClassifier(5)])
def test_the_callers_default_device_changes_nothing(model):
    parties = cases.noisy_parties((60, 70, 80))
    plain = value_parties(model, parties, device="cpu")
    with torch.device("meta"):
        assert value_parties(model, parties, device="cpu").shares == plain.shares


def test_sampled_gains_lie_within_their_standard_errors_of_the_exact_ones():
    parties = cases.parties(range(50, 150, 10), task="regression")
    exact, sampled = (value_parties(cases.net64, parties, features=128, coalitions=n) for n in (1024, 24))
    assert exact.exact and not sampled.exact and not any(exact.gain_error.values())
    for name, error in sampled.gain_error.items():
        assert 0 < abs(sampled.drge_gain[name] - exact.drge_gain[name]) < 4 * error


@pytest.mark.parametrize("coalitions", [512, 8])
def test_names_and_order_change_nothing(coalitions):
    parties = cases.parties((50, 50, 70, 80, 90, 100))
    renamed = {name.upper() + "!": parties[name] for name in "fcabed"}
    renamed["z"] = renamed.pop("A!")
    first, second = value(parties, coalitions=coalitions), value(renamed, coalitions=coalitions)
    assert sorted(first.shares.values()) == sorted(second.shares.values())
    assert first.shares["a"] == second.shares["z"]


def test_inflating_regression_labels_changes_nothing():
    parties = cases.parties(task="regression")
    assert_same(value(parties | {"b": (parties["b"][0], 3 * parties["b"][1] + 100)}), value(parties))


@pytest.mark.parametrize("unit", [1e-9, 1.8, 1e9])
def test_the_labels_unit_changes_nothing(unit):
    parties = cases.parties(task="regression")
    assert_same(value({name: (X, unit * (y + 32)) for name, (X, y) in parties.items()}), value(parties))


def test_text_classes_are_matched_by_name_when_a_party_lacks_one():
    parties = cases.parties()
    parties["a"] = tuple(part[parties["a"][1] != 0] for part in parties["a"])
    names = np.array(["stroke", "mild", "none"])
    assert_same(value({name: (X, names[y]) for name, (X, y) in parties.items()}), value(parties))


@pytest.mark.parametrize("coalitions", [512, 8])
def test_identical_parties_get_equal_pay(coalitions):
    parties = cases.parties((50, 60, 70, 80, 90))
    v = value(parties | {"twin": tuple(part[::-1] for part in parties["c"])}, coalitions=coalitions)
    assert (v.shares["c"], v.held["c"]) == pytest.approx((v.shares["twin"], v.held["twin"]))


def test_labels_without_signal_stay_near_the_neutral_split():
    generator = np.random.default_rng(1)
    v = value({name: (X, generator.permutation(y)) for name, (X, y) in cases.parties((60, 80, 99, 200)).items()})
    assert v.evidence < 0.1 and v.shares == pytest.approx(dict.fromkeys("abcd", 0.25), abs=0.03)


def test_two_parties_that_contradict_each_other_split_equally():
    (X, y), other = cases.rows(99, 0, "regression"), cases.rows(99, 1, "regression")
    v = value({"a": (X, -y), "b": other})
    assert v.shares == pytest.approx({"a": 0.5, "b": 0.5}) and set(v.status.values()) == {"doubtful-labels"}


@settings(max_examples=60)
@given(
    scale=st.sampled_from([0, 1e-7, 1e-4, 1, 1e4, 1e7]),
    model=st.sampled_from([cases.wide_net, lambda: torch.nn.Linear(12, 2), lambda: torch.nn.Linear(12, 2).double()]),
    labels=st.sampled_from([lambda X: X[:, 0], lambda X: X[:, :3] * [1, 0, 5], lambda X: X[:, 0] > 0]),
    distinct=st.sampled_from([3, 1000]),
    sizes=st.lists(st.sampled_from([20, 40, 300]), min_size=2, max_size=4),
)
def test_degenerate_consortia_get_finite_shares_and_intervals(scale, model, labels, distinct, sizes):
    inputs = {name: X[np.arange(len(X)) % distinct] for name, (X, _) in cases.noisy_parties([*sizes, 60, 70]).items()}
    v = value_parties(model, {name: (scale * X, labels(X)) for name, X in inputs.items()}, features=160)
    assert math.fsum([*v.shares.values(), *v.held.values()]) == pytest.approx(1)
    assert all(0 <= low <= v.shares[name] <= high <= 1 for name, (low, high) in v.intervals.items())


@given(seed=st.integers(0, 999), sizes=st.lists(st.sampled_from([20, 40, 300]), min_size=2, max_size=4))
def test_inputs_that_never_vary_split_equally(seed, sizes):
    parties = {name: (0 * X + seed % 3, X[:, 0]) for name, (X, _) in cases.noisy_parties(sizes).items()}
    v = value_parties(lambda: torch.nn.Linear(12, 2), parties, features=32, seed=seed)
    assert set(v.agreement.values()) == {0} and v.shares == pytest.approx(dict.fromkeys(parties, 1 / len(sizes)))


def test_parties_that_all_hold_one_class_split_equally():
    v = value({name: (X, 0 * y) for name, (X, y) in cases.parties().items()})
    assert v.evidence == 0 and v.shares == pytest.approx(dict.fromkeys("abc", 1 / 3))


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_intervals_cover_the_mean_share_of_fresh_samples(task):
    found = [value(cases.parties((60, 100, 200, 400), seed, task)) for seed in range(25)]
    shares = np.array([list(v.shares.values()) for v in found])
    low, high = np.array([list(v.intervals.values()) for v in found]).transpose(2, 0, 1)
    assert ((low <= shares.mean(0)) & (shares.mean(0) <= high)).mean() > 0.88
    assert (np.median(high - low, axis=0) < 8 * shares.std(0)).all()


def forged(summary, row, column, change):
    gram = summary.gram()
    gram[row, column] = gram[column, row] = change(gram[row, column])
    return replace(summary, packed=pack(gram))


@pytest.mark.parametrize(
    ("forge", "status"),
    [
        (lambda s: forged(s, 0, 1, lambda x: torch.nan), "not-finite"),
        (lambda s: forged(s, 0, 0, lambda x: -x), "impossible"),
        (lambda s: forged(s, 0, 1, lambda x: 1e308), "impossible"),
        (lambda s: forged(s, 0, -1, lambda x: x + 1000), "impossible"),
        (lambda s: forged(s, -1, -1, lambda x: 2 * x), "impossible"),
        (lambda s: forged(s, s.features, s.features, lambda x: x + 0.5), "impossible"),
        (lambda s: replace(s, tally=1000 * s.tally), "impossible"),
        (lambda s: replace(s, tally=0 * s.tally), "impossible"),
        (lambda s: replace(s, packed=0 * s.packed), "no-rows"),
        (lambda s: cases.summary(cases.rows(80), features=32), "mismatch"),
        (lambda s: cases.summary(cases.rows(80), secret=Secret(b"other")), "mismatch"),
        (lambda s: cases.summary(cases.rows(80), model=lambda: cases.net(4)), "mismatch"),
        (lambda s: cases.summary(cases.rows(80, task="regression")), "mismatch"),
    ],
)
def test_an_unusable_summary_is_listed_and_moves_nobody_else(forge, status):
    summaries = {name: cases.summary(data) for name, data in cases.parties().items()}
    v = value_summaries(summaries | {"x": forge(cases.summary(cases.rows(80)))}, rehearsal=True)
    assert v.status["x"] == status and math.isnan(v.deviation["x"])
    assert v.shares == value_summaries(summaries, rehearsal=True).shares | {"x": 0}


def test_no_group_is_picked_when_the_recipes_are_tied():
    summaries = {name: cases.summary(cases.rows(80), secret=Secret(bytes(name < "c"))) for name in "abcd"}
    with pytest.raises(ConsortiumError, match=r"\['a', 'b'\], \['c', 'd'\]"):
        value_summaries(summaries, rehearsal=True)


def test_fewer_than_two_usable_parties_names_each_cause():
    X, y = cases.rows(60)
    with pytest.raises(ConsortiumError, match=r"(?s)got 1 of 3.*'b': no-rows.*'c': bad-labels.*task="):
        value({"a": (X, y), "b": (X[:0], y[:0]), "c": (X, y + 50)})


@pytest.mark.parametrize(
    "settings", [{"features": 10**6}, {"task": "ranking"}, {"device": "abacus"}, {"batch_size": 0}]
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        value_parties(cases.net, cases.parties(), **settings)


def test_too_many_parties_and_unprintable_names_are_refused():
    with pytest.raises(InputError, match="At most 1,000"):
        value(dict.fromkeys(map(str, range(1001))))
    with pytest.raises(InputError, match="printable"):
        value({"a\x1b[2J": None})


def test_among_very_many_parties_only_the_help_to_the_best_paid_is_kept(monkeypatch, tmp_path):
    parties = cases.parties((50, 60, 200, 400))
    whole = value(parties)
    monkeypatch.setattr("drdv_fl.contributions.scores.MAX_HELPS", 8)
    assert (v := value(parties)).helps["a"] == {name: whole.helps["a"][name] for name in "cd"}
    assert "2 best paid" in (write_report(allocate(v, RewardPolicy(100, "EUR")), tmp_path) / "report.html").read_text()
