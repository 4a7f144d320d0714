from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from drdv_fl import InputError, Ledger, Union, drge, natural_sites, stress_test, value_bagged, value_parties, verify
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.methods.bagged.party.in_process import InProcess
from drdv_fl.methods.bagged.party.relay import open_learners
from drdv_fl.methods.protocol import Membership
from drdv_fl.methods.recipe import Recipe
from drdv_fl.replies.envelope import Occasion
from drdv_fl.stress.truth import misplaced
from tests import brute_force, cases

FOREST = RandomForestClassifier(30)
PARTIES = cases.noisy_parties()
EXCHANGE = InProcess(Recipe(FOREST), cases.SECRET, 20, 5)
JUDGEMENTS = EXCHANGE.replies({name: EXCHANGE.prepare(lambda rows=rows: rows) for name, rows in PARTIES.items()})
value = partial(cases.score, method="data-oob")


@settings(max_examples=4)
@given(seed=st.integers(0, 99), classes=st.booleans())
def test_values_and_gains_equal_their_definitions_on_the_rows(seed, classes):
    parties = cases.parties((90, 100, 110, 120), seed, "classification" if classes else "regression")
    exchange = InProcess(
        Recipe(RandomForestClassifier(20) if classes else RandomForestRegressor(20)), cases.SECRET, 20, 5
    )
    fitted = {name: exchange.prepare(lambda rows=rows: rows) for name, rows in parties.items()}
    judgements = exchange.replies(fitted)
    v, Y = value(judgements), {name: party.table.Y for name, party in fitted.items()}
    said = {
        q: {p: judge.own.predictions if p == q else fitted[p].ensemble.predict(judge.table.X) for p in fitted}
        for q, judge in fitted.items()
    }
    rows = np.array([len(y) for y in Y.values()])
    centre = np.vstack(list(Y.values())).mean(0)

    def worth(coalition):
        losses = [
            np.square((np.mean([said[q][p] for p in coalition], 0) if coalition else centre) - Y[q]).sum()
            / np.square(centre - Y[q]).sum()
            for q in parties
        ]
        return -drge(np.minimum(losses, 1), 0.25)

    def explained(q):
        weights = [count * (p != q) for p, count in zip(parties, rows, strict=True)]
        peers = np.average(list(said[q].values()), 0, weights)
        *predictors, labels = ((x - x.mean(0)).ravel() for x in (said[q][q], peers, Y[q]))
        left = nnls(np.column_stack(predictors), labels)[1] ** 2 / (labels @ labels)
        layout = judgements[q].layout
        return 1 - left - left * layout.repeats / (len(Y[q]) * layout.dimensions)

    parts = np.array([explained(q) for q in parties])
    weights = np.array([(y @ centre**-0.25).sum() for y in Y.values()]) if classes else rows
    values = weights / weights.sum() * (parts - 0.25 * np.average(parts, weights=rows)) / 0.75
    assert list(v.drge_gain.values()) == pytest.approx(values, abs=1e-6)

    def above_chance(judge, predictions):
        scores = Y[judge] @ predictions.T if classes else -np.square(Y[judge] - predictions.T)
        return scores.diagonal().mean() - scores.mean()

    for p in parties:
        assert v.shapley[p] == pytest.approx(brute_force.shapley(worth, parties, p), abs=1e-6)
        mean_score = np.mean([above_chance(p, predictions) for predictions in said[p].values()])
        assert v.deviation[p] == pytest.approx(mean_score / above_chance(p, Y[p]), abs=1e-6)


def test_a_party_may_lack_a_class_and_the_union_predicts_them_all():
    names, parties = np.array(["stroke", "mild", "none"]), cases.parties((150, 200, 250))
    parties["a"] = tuple(part[parties["a"][1] != 0] for part in parties["a"])
    v, union = value_bagged(FOREST, {name: (X, names[y]) for name, (X, y) in parties.items()})
    X, y = cases.rows(500, seed=9)
    assert set(v.status.values()) == {"ok"} and v.method == "data-oob" and union.classes_.tolist() == sorted(names)
    assert (union.predict(X) == names[y]).mean() > 0.75 and union.predict_proba(X).sum(1) == pytest.approx(1)


def test_the_union_leaves_out_a_party_whose_labels_fail_and_keeps_numbered_classes():
    parties = {name: (X, np.array([2, 10])[1 - y if name == "b" else y]) for name, (X, y) in PARTIES.items()}
    v, union = value_bagged(FOREST, parties | {"tiny": (PARTIES["a"][0][:9], PARTIES["a"][1][:9])})
    assert (v.status["b"], v.status["tiny"], v.shares["b"]) == ("contrary-labels", "too-few-rows", 0)
    assert union.parties == list("acde") and union.classes_.tolist() == [2, 10]


def test_names_and_order_change_nothing():
    renamed = value_parties(FOREST, {name.upper(): PARTIES[name] for name in "dbeca"}).shares
    assert {name.lower(): share for name, share in renamed.items()} == pytest.approx(value(JUDGEMENTS).shares)


def test_no_way_of_spoiling_data_pays():
    result = stress_test(FOREST, natural_sites(PARTIES), draws=2, cheater="b")
    assert {name for name, outcome in result.outcomes.items() if outcome.ratio > 1.05} == set()
    assert result.outcomes["copy"].flagged == 2


def test_repeating_random_labels_does_not_make_them_real():
    X, y = PARTIES["b"]
    v = value_parties(FOREST, PARTIES | {"b": (X.repeat(5, 0), np.random.default_rng(0).permutation(y).repeat(5))})
    assert v.status["b"] == "doubtful-labels" and v.shares["b"] < 0.02


def test_all_the_pay_waits_if_no_side_has_a_majority():
    v = value_parties(FOREST, {name: (X, y ^ (name < "c")) for name, (X, y) in PARTIES.items() if name != "e"})
    assert sum(v.held.values()) == pytest.approx(1)


@settings(max_examples=40)
@given(seed=st.integers(0, 9999), signal=st.sampled_from([0, 0.1, 1, 100]))
def test_whatever_one_judge_reports_the_others_keep_their_proportions(seed, signal):
    generator, truth, honest = np.random.default_rng(seed), JUDGEMENTS["c"], value(JUDGEMENTS)
    root = generator.normal(size=(6, 6)) * generator.exponential(size=(6, 1)) / 20
    root[:, -1], root[-1] = signal * generator.random(6), np.eye(6)[-1] * truth.gram[-1, -1] ** 0.5
    v = value(JUDGEMENTS | {"c": replace(truth, gram=root @ root.T)})
    assert {v.status[name] for name in "abde"} == {"ok"}
    assert misplaced({name: honest.shares[name] for name in "abde"}, v.shares) < 0.1
    assert v.shares["c"] < 1.35 * honest.shares["c"]


def without(judgement, model):
    kept = [position for position, name in enumerate((*judgement.layout.models, "")) if name != model]
    layout = judgement.layout.model_copy(update={"models": tuple(x for x in judgement.layout.models if x != model)})
    return replace(judgement, layout=layout, gram=judgement.gram[kept][:, kept], means=judgement.means[kept])


@pytest.mark.parametrize(("refusers", "status"), [("b", "ok"), ("bcd", "bad-model")])
def test_only_a_majority_of_judges_can_refuse_a_model(refusers, status):
    assert value(JUDGEMENTS | {name: without(JUDGEMENTS[name], "a") for name in refusers}).status["a"] == status


@pytest.mark.parametrize(
    ("forge", "status"),
    [
        (lambda j: replace(j, gram=j.gram * np.nan), "not-finite"),
        (lambda j: replace(j, gram=j.gram - 0.2 * np.diag([1, 0, 0, 0, 0, 0])), "impossible"),
        (lambda j: replace(j, means=2 * j.means), "impossible"),
        (lambda j: replace(j, layout=j.layout.model_copy(update={"rows": 10**6})), "impossible"),
        (lambda j: replace(j, layout=j.layout.model_copy(update={"relay": "1" * 64})), "mismatch"),
        (lambda j: without(j, "a"), "impossible"),
    ],
)
def test_an_impossible_report_is_listed(forge, status):
    v = value(JUDGEMENTS | {"a": forge(JUDGEMENTS["a"])})
    assert (v.status["a"], v.shares["a"]) == (status, 0)


def test_too_many_parties_are_refused():
    with pytest.raises(InputError, match="At most 100 "):
        value_bagged(FOREST, dict.fromkeys(map(str, range(101))))


def test_version_1_verifies_and_predicts_as_it_did():
    folder = cases.ROOT / "tests/methods/bagged/version_1"
    assert "signed its policy and summaries" in verify(folder, audit=folder).checked[-1]
    union = Union.load(folder / "union.safetensors")
    assert union.predict_proba(np.eye(5)[:1])[0] == pytest.approx([0.69521, 0.20116, 0.10364], abs=1e-5)
    origin = Ledger(folder).book().drafts[1].origin
    roster, occasion = origin.sources.roster, Occasion(origin.sources.consortium, "2027", origin.policy_hash)
    secret = roster.secret(PrivateKey.load(folder / "a.key"))
    assert list(open_learners([(folder / "a.learners").read_bytes()], Membership(occasion, secret, roster.member))) == [
        "a"
    ]
