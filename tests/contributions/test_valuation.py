import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from drdv_fl import ConsortiumError, InputError, value_parties
from drdv_fl.contributions.moments import stack
from drdv_fl.contributions.screen import learnability
from drdv_fl.contributions.valuation import value_summaries
from drdv_fl.identity.secret import Secret
from drdv_fl.summary.summary import pack
from tests import brute_force, cases

TASKS = st.sampled_from(["classification", "regression"])
FIGURES = ["shares", "neutral_shares", "deviation", "drge_gain", "agreement"]


def value(parties, **settings):
    return value_parties(cases.net64, parties, features=cases.FEATURES, **settings)


def assert_same(first, second, tolerance=1e-8):
    for figure in FIGURES:
        assert getattr(first, figure) == pytest.approx(getattr(second, figure), abs=tolerance, nan_ok=True), figure


@settings(max_examples=10)
@given(seed=st.integers(0, 99), sizes=st.lists(st.integers(50, 90), min_size=2, max_size=5), task=TASKS)
def test_every_score_equals_refitting_on_raw_features(seed, sizes, task):
    parties = cases.parties(sizes, seed, task)
    v, raw = value(parties), brute_force.raw_consortium(cases.net64, parties)
    assert list(v.rows.values()) == sizes
    others = {name: [other for other in raw if other != name] for name in raw}

    F, Y = brute_force.pooled(raw, raw)
    for name, rows in zip(raw, np.split(np.arange(len(F)), np.cumsum(sizes)), strict=False):
        assert v.deviation[name] == pytest.approx(brute_force.refit_deviation(F @ F.T, Y, v.ridge, rows), rel=1e-6)
        p, y = (x - x.mean(0) for x in (brute_force.predictions(raw, others[name], name, v.ridge), raw[name][1]))
        assert v.agreement[name] == pytest.approx(np.sqrt(len(y)) * np.corrcoef(p.ravel(), y.ravel())[0, 1])

    assert v.exact and v.judges == tuple(name for name in raw if v.agreement[name] > 2)
    losses = np.array([brute_force.loss(raw, others[judge], judge, v.ridge) for judge in v.judges])
    weights = dict(zip(v.judges, brute_force.worst_case_weights(losses, 0.25), strict=True))
    for name in raw:
        judges = [judge for judge in v.judges if judge != name]
        values = [
            brute_force.shapley(lambda group, q=q: -brute_force.loss(raw, group, q, v.ridge), others[q], name)
            for q in judges
        ]
        assert v.drge_gain[name] == pytest.approx(np.average(values, weights=[weights[q] for q in judges]), abs=1e-6)


@pytest.mark.parametrize("sizes", [(20, 22), (60, 90)])
def test_the_ridge_maximises_the_marginal_likelihood(sizes):
    parties = cases.parties(sizes, task="regression")
    F, Y = brute_force.pooled(brute_force.raw_consortium(cases.net64, parties), parties)

    def likelihood(ridge):
        covariance = np.eye(len(F)) + F @ F.T / ridge
        return -len(F) * np.log((Y.T @ np.linalg.solve(covariance, Y)).item()) - np.linalg.slogdet(covariance)[1]

    assert likelihood(value(parties).ridge) > max(map(likelihood, np.logspace(-4, 4, 200))) - 0.01


def test_a_span_narrower_than_the_features_changes_no_gain():
    def linear():
        return torch.nn.Linear(cases.INPUTS, 3).double()

    parties = cases.parties()
    v, raw = value_parties(linear, parties, features=cases.FEATURES), brute_force.raw_consortium(linear, parties)
    values = [
        brute_force.shapley(lambda group, q=q: -brute_force.loss(raw, group, q, v.ridge), ["a", other], "a")
        for q, other in ("bc", "cb")
    ]
    losses = np.array([brute_force.loss(raw, set(raw) - {q}, q, v.ridge) for q in raw])
    weights = brute_force.worst_case_weights(losses, 0.25)[1:]
    assert v.drge_gain["a"] == pytest.approx(np.average(values, weights=weights), abs=1e-6)


def test_shares_follow_the_documented_rule():
    v = value(cases.parties((30, 50, 100, 200, 400, 400), task="regression"))
    gain, deviation, neutral = (np.array(list(x.values())) for x in (v.drge_gain, v.deviation, v.neutral_shares))
    gain, capped = gain.clip(min=0), deviation.clip(max=np.median(deviation))
    scored = 0.8 * gain / gain.sum() + 0.2 * capped / capped.sum()
    assert 0.5 < v.evidence < 1 and len(v.judges) == 6
    assert list(v.shares.values()) == pytest.approx(v.evidence * scored + (1 - v.evidence) * neutral)
    assert v.shares["f"] > v.shares["a"]


@pytest.mark.parametrize("coalitions", [512, 16])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_blinding_changes_no_figure(monkeypatch, task, coalitions):
    parties = cases.parties((50, 60, 70, 80, 90, 100), task=task)
    blinded = value_parties(cases.net64, parties, features=96, coalitions=coalitions)
    monkeypatch.setattr("drdv_fl.summary.build.blind", lambda gram, *_: gram)
    assert_same(value_parties(cases.net64, parties, features=96, coalitions=coalitions), blinded)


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


def test_text_classes_are_matched_by_name_when_a_party_lacks_one():
    parties = cases.parties()
    parties["a"] = tuple(part[parties["a"][1] != 0] for part in parties["a"])
    names = np.array(["stroke", "mild", "none"])
    assert_same(value({name: (X, names[y]) for name, (X, y) in parties.items()}), value(parties))


@pytest.mark.parametrize(
    ("spoil", "status"),
    [
        (lambda X, y: (X, np.random.default_rng(0).permutation(y)), "doubtful-labels"),
        (lambda X, y: (X, -y), "contrary-labels"),
        (lambda X, y: (X, 0 * y + 0.1), "constant-labels"),
        (lambda X, y: (30 * X, y), "outlying-inputs"),
    ],
)
def test_spoiled_data_is_flagged_and_earns_almost_nothing(spoil, status):
    parties = cases.parties((100, 100, 100, 100, 170), task="regression")
    v = value(parties | {"e": spoil(*parties["e"])})
    assert v.status == dict.fromkeys("abcd", "ok") | {"e": status}
    assert v.shares["e"] < 0.05 and math.fsum(v.shares.values()) == pytest.approx(1)


def test_a_specialist_with_classes_of_its_own_is_not_taken_for_a_cheat():
    X, _ = cases.rows(150, 9)
    parties = {name: (X, y.astype(str)) for name, (X, y) in cases.parties((99, 110, 120)).items()}
    v = value(parties | {"s": (X, np.where(X[:, 4] > 0, "burns", "frostbite"))})
    assert v.status["s"] == "ok" and "s" not in v.judges
    assert v.neutral_shares["s"] == pytest.approx(0.25) and v.shares["s"] > 0.03


def test_labels_without_signal_give_the_neutral_split():
    generator = np.random.default_rng(1)
    v = value({name: (X, generator.permutation(y)) for name, (X, y) in cases.parties((60, 80, 99, 200)).items()})
    assert v.evidence == 0 and v.shares == v.neutral_shares == pytest.approx(dict.fromkeys("abcd", 0.25), abs=0.03)


def test_two_parties_that_contradict_each_other_split_equally():
    (X, y), other = cases.rows(99, 0, "regression"), cases.rows(99, 1, "regression")
    assert value({"a": (X, -y), "b": other}).shares == pytest.approx({"a": 0.5, "b": 0.5})


def test_own_labels_are_learnable_unless_shuffled():
    X, y = cases.rows(150)
    data = [(X, y), (X, np.random.default_rng(0).permutation(y)), (X, 0 * y), (0 * X + 1, y)]
    moments = stack([cases.summary(part) for part in data], torch.device("cpu"))
    assert [learnability(moments, party) > 3 for party in range(4)] == [True, False, False, False]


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
    with pytest.raises(InputError, match="At most 500"):
        value(dict.fromkeys(map(str, range(501))))
    with pytest.raises(InputError, match="printable"):
        value({"a\x1b[2J": None})
