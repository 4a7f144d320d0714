from dataclasses import replace

import numpy as np
import pytest

from drdv_fl import value_parties
from drdv_fl.stress.truth import misplaced
from tests import cases
from tests.cases import value

PARTIES = cases.parties((100, 100, 100, 100, 170), task="regression")


@pytest.mark.parametrize(
    ("spoil", "status"),
    [
        (lambda X, y: (X, np.random.default_rng(0).permutation(y)), "doubtful-labels"),
        (lambda X, y: (X, -y), "contrary-labels"),
        (lambda X, y: (X, 0 * y + 0.1), "constant-labels"),
        (lambda X, y: (X, 1e6 * y), "outlying-labels"),
        (lambda X, y: (X, 1e-6 * y), "outlying-labels"),
        (lambda X, y: (30 * X, y), "outlying-inputs"),
        (lambda X, y: (1e-6 * X, y), "outlying-inputs"),
        (lambda X, y: (0 * X + 1, y), "outlying-inputs"),
    ],
)
def test_spoiled_data_has_its_part_held_and_moves_nobody(spoil, status):
    v = value(PARTIES | {"e": spoil(*PARTIES["e"])})
    assert v.status == dict.fromkeys("abcd", "ok") | {"e": status}
    assert (v.shares["e"], v.held["e"]) == (0, pytest.approx(170 / 570))
    alone = value({name: PARTIES[name] for name in "abcd"}).shares
    assert [v.shares[name] for name in alone] == pytest.approx([400 / 570 * share for share in alone.values()])


@pytest.mark.parametrize("task", cases.TASKS)
@pytest.mark.parametrize("spoil", [np.random.default_rng(0).permutation, lambda y: y.max() - y])
def test_most_of_the_rows_do_not_make_spoiled_labels_right(task, spoil):
    parties = cases.parties((200, 200, 200, 2400), task=task)
    v = value(parties | {"d": (parties["d"][0], spoil(parties["d"][1]))})
    assert v.judges == ("a", "b", "c") and v.shares["d"] == 0 and v.held["d"] == pytest.approx(0.8, abs=0.02)


def test_all_is_held_when_nothing_shows_which_side_is_right():
    (X, y), other = cases.rows(100, 0, "regression"), cases.rows(300, 1, "regression")
    v = value({"a": (X, -y), "b": other})
    assert v.held == pytest.approx({"a": 0.25, "b": 0.75}) and set(v.status.values()) == {"contrary-labels"}


@pytest.mark.parametrize("rows", [30, 350])
def test_a_summary_that_claims_a_thousand_times_its_rows_gains_nothing(rows):
    summaries = {
        name: cases.summary(data, cases.wide_net, features=256)
        for name, data in cases.noisy_parties((200, 300, 400, 250, rows)).items()
    }
    own = summaries["e"]
    honest = cases.score(summaries)
    v = cases.score(summaries | {"e": replace(own, packed=1000 * own.packed, tally=1000 * own.tally, source=None)})
    assert v.status["e"] == "repeated-rows" and v.shares["e"] < 1.05 * honest.shares["e"]
    assert misplaced({name: honest.shares[name] for name in "abcd"}, v.shares) < 0.02


def test_the_majority_of_hospitals_outvotes_a_majority_of_rows():
    parties = cases.parties((80, 90, 100, 900, 1000), task="regression")
    v = value(parties | {name: (parties[name][0], -parties[name][1]) for name in "de"})
    assert v.judges == ("a", "b", "c") and v.shares["d"] == v.shares["e"] == 0


def test_a_party_whose_few_cases_were_withheld_is_still_paid():
    parties = cases.noisy_parties()
    X, y = cases.noisy_parties([40], seed=1)["a"]
    v = value_parties(cases.wide_net, parties | {"small": (X, (np.arange(len(y)) < 3) * 1)}, features=cases.FEATURES)
    assert v.status["small"] == "ok" and v.shares["small"] == pytest.approx(2 / sum(v.information.values()), rel=0.05)


def test_one_class_where_many_cases_were_to_be_expected_is_held():
    parties = cases.noisy_parties()
    v = value_parties(cases.wide_net, parties | {"b": (parties["b"][0], 0 * parties["b"][1])}, features=cases.FEATURES)
    assert (v.status["b"], v.shares["b"]) == ("one-class", 0) and v.held["b"] > 0
