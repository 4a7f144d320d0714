import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drdv_fl import value_parties
from drdv_fl.contributions.scoring import value_summaries
from drdv_fl.contributions.shares import lift
from drdv_fl.stress.trials import moved
from tests import cases

PARTIES = cases.parties((100, 100, 100, 100, 170), task="regression")


def value(parties):
    return value_parties(cases.net64, parties, features=cases.FEATURES)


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
def test_spoiled_data_is_flagged_earns_almost_nothing_and_moves_nobody(spoil, status):
    v = value(PARTIES | {"e": spoil(*PARTIES["e"])})
    assert v.status == dict.fromkeys("abcd", "ok") | {"e": status}
    assert v.shares["e"] < 0.03 and math.fsum(v.shares.values()) == pytest.approx(1)
    assert moved(value({name: PARTIES[name] for name in "abcd"}).shares, v.shares) < 1e-9


@pytest.mark.parametrize("rows", [30, 350])
def test_a_summary_that_claims_a_thousand_times_its_rows_moves_nobody(rows):
    summaries = {
        name: cases.summary(data, cases.wide_net, features=256)
        for name, data in cases.noisy_parties((200, 300, 400, 250, rows)).items()
    }
    own = summaries.pop("e")
    v = value_summaries(
        summaries | {"e": replace(own, packed=1000 * own.packed, tally=1000 * own.tally)}, rehearsal=True
    )
    assert v.status["e"] == "repeated-rows" and v.shares["e"] <= min(v.shares[name] for name in "abcd")
    assert moved(value_summaries(summaries, rehearsal=True).shares, v.shares) < 1e-9


def test_the_majority_of_hospitals_outvotes_a_majority_of_rows():
    parties = cases.parties((80, 90, 100, 900, 1000), task="regression")
    v = value(parties | {name: (parties[name][0], -parties[name][1]) for name in "de"})
    assert v.judges == ("a", "b", "c") and v.shares["d"] == v.shares["e"] == 0


def test_a_party_whose_few_cases_were_withheld_is_still_paid():
    parties = cases.noisy_parties()
    X, y = cases.noisy_parties([40], seed=1)["a"]
    v = value_parties(cases.wide_net, parties | {"small": (X, (np.arange(len(y)) < 3) * 1)}, features=cases.FEATURES)
    assert v.status["small"] == "one-class" and v.shares["small"] >= 0.2 * min(v.shares[name] for name in parties)


@pytest.mark.parametrize("rows", [60, 400])
@pytest.mark.parametrize("kind", ["classes", "region", "one class"])
def test_a_specialist_gets_at_least_its_share_by_rows(kind, rows):
    parties = {name: (X, y.astype(str)) for name, (X, y) in cases.parties((99, 110, 120, 130)).items()}
    X, y = cases.rows(rows, 9)
    far = X * [1, 1, 1, 0.5, 0.5] + [0, 0, 0, 3, 0]
    own = {"classes": (X, np.where(X[:, 4] > 0, "burns", "frost")), "region": (far, y.astype(str))}
    v = value(parties | {"s": own.get(kind, (far, np.full(rows, "burns")))})
    assert set(v.status.values()) == {"ok"} and v.shares["s"] >= rows / sum(v.rows.values()) - 1e-9


def test_a_class_of_its_own_on_ordinary_patients_makes_no_specialist():
    parties = {name: (X, y.astype(str)) for name, (X, y) in cases.parties((99, 110, 120)).items()}
    v = value(parties | {"s": (cases.rows(400, 9)[0], np.full(400, "burns"))})
    assert v.status["s"] == "one-class" and v.shares["s"] < 0.07


@given(st.lists(st.tuples(st.floats(0.01, 1), st.sampled_from([0]) | st.floats(0, 1)), min_size=2, max_size=8))
def test_floors_hold_and_the_other_shares_keep_their_proportions(pairs):
    shares, floors = torch.tensor(pairs, dtype=torch.float64).T
    shares, floors = shares / shares.sum(), floors / max(1, floors.sum())
    lifted = lift(shares, floors)
    scales = (lifted / shares)[lifted > floors + 1e-9]
    assert float(lifted.sum()) == pytest.approx(1) and (lifted >= floors - 1e-9).all()
    assert scales.allclose(scales.mean()) and (scales <= 1 + 1e-9).all()
