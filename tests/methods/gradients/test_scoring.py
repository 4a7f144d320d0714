import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

from drdv_fl import RBF, ConsortiumError, InputError, RewardPolicy, allocate, value_parties, write_report
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.summary import pack
from tests import cases
from tests.cases import value

FIGURES = ["shares", "neutral_shares", "deviation", "drge_gain", "agreement", "held"]


def assert_same(first, second, tolerance=1e-8):
    for figure in FIGURES:
        assert getattr(first, figure) == pytest.approx(getattr(second, figure), abs=tolerance, nan_ok=True), figure


@pytest.mark.parametrize("task", cases.TASKS)
def test_blinding_changes_no_figure(monkeypatch, task):
    parties = cases.parties((50, 60, 70, 80, 90, 100), task=task)
    blinded = value(parties, features=96)
    for module in ("gram", "blinding"):
        name = f"drdv_fl.methods.gradients.party.{module}.rotation"
        monkeypatch.setattr(
            name,
            lambda size, _, device: torch.eye(size).double().to(device),
        )
    plain = value(parties, features=96)
    assert_same(plain, blinded)
    assert all(plain.intervals[name] == pytest.approx(blinded.intervals[name], abs=1e-6) for name in parties)


@pytest.mark.parametrize("model", [cases.wide_net, RBF(4), RandomForestClassifier(5)])
def test_the_callers_default_device_changes_nothing(model):
    parties = cases.noisy_parties((60, 70, 80))
    plain = value_parties(model, parties, device="cpu")
    with torch.device("meta"):
        assert value_parties(model, parties, device="cpu").shares == plain.shares


@pytest.mark.parametrize("coalitions", [512, 8])
def test_names_and_order_change_nothing(coalitions):
    parties = cases.parties((50, 50, 70, 80, 90, 100))
    renamed = {name.upper() + "!": parties[name] for name in "fcabed"}
    renamed["z"] = renamed.pop("A!")
    first, second = value(parties, coalitions=coalitions), value(renamed, coalitions=coalitions)
    assert sorted(first.shares.values()) == sorted(second.shares.values())
    assert (first.shares["a"], first.shapley["a"]) == (second.shares["z"], second.shapley["z"])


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


def test_identical_parties_get_equal_pay():
    parties = cases.parties((50, 60, 70, 80, 90))
    v = value(parties | {"twin": tuple(part[::-1] for part in parties["c"])})
    assert (v.shares["c"], v.held["c"]) == pytest.approx((v.shares["twin"], v.held["twin"]))


def test_labels_without_signal_are_paid_by_information():
    generator = np.random.default_rng(1)
    v = value({name: (X, generator.permutation(y)) for name, (X, y) in cases.parties((60, 80, 100, 260)).items()})
    assert v.evidence == 0 and v.shares == pytest.approx({"a": 0.12, "b": 0.16, "c": 0.2, "d": 0.52})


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
    parties = {name: (scale * X, labels(X), np.arange(len(X))) for name, X in inputs.items()}
    v = value_parties(model, parties, features=160)
    assert math.fsum([*v.shares.values(), *v.held.values()]) == pytest.approx(1)
    assert all(0 <= low <= v.shares[name] <= high <= 1 for name, (low, high) in v.intervals.items())


@given(seed=st.integers(0, 999), sizes=st.lists(st.sampled_from([20, 40, 300]), min_size=2, max_size=4))
def test_inputs_that_never_vary_are_paid_by_rows(seed, sizes):
    parties = {name: (0 * X + seed % 3, X[:, 0]) for name, (X, _) in cases.noisy_parties(sizes).items()}
    v = value_parties(lambda: torch.nn.Linear(12, 2), parties, features=32, seed=seed)
    assert set(v.agreement.values()) == {0}
    assert list(v.shares.values()) == pytest.approx([size / sum(sizes) for size in sizes])


def test_parties_that_all_hold_one_class_are_paid_alike():
    v = value({name: (X, 0 * y) for name, (X, y) in cases.parties().items()})
    assert v.evidence == 0 and v.shares == pytest.approx(dict.fromkeys("abc", 1 / 3))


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
    v = cases.score(summaries | {"x": forge(cases.summary(cases.rows(80)))})
    assert v.status["x"] == status and math.isnan(v.deviation["x"])
    assert v.shares == cases.score(summaries).shares | {"x": 0}


def test_no_group_is_picked_when_the_recipes_are_tied():
    summaries = {name: cases.summary(cases.rows(80), secret=Secret(bytes(name < "c"))) for name in "abcd"}
    with pytest.raises(ConsortiumError, match=r"\['a', 'b'\], \['c', 'd'\]"):
        cases.score(summaries)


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
    monkeypatch.setattr("drdv_fl.rule.naming.MAX_HELPS", 8)
    kept = {name: whole.helps["a"][name] for name in "cd"}
    assert (v := value(parties)).helps["a"] == pytest.approx(kept, rel=1e-12, abs=0)
    assert "2 best paid" in (write_report(allocate(v, RewardPolicy(100, "EUR")), tmp_path) / "report.html").read_text()
