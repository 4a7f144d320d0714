import decimal
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq

from drdv_fl import RewardPolicy, allocate, value_parties
from tests import cases, figures

VALUATION = value_parties(cases.net, cases.parties() | {"x": cases.rows(3)}, features=cases.FEATURES)
PARTY = st.tuples(
    st.sampled_from([0, 0.25]) | st.floats(0, 1), st.sampled_from(["", "", "absent", "overlap", "doubtful"])
)
PARTIES = st.dictionaries(st.text("abcdé", min_size=1, max_size=2), PARTY, min_size=2, max_size=9)
CURRENCIES = st.sampled_from([("EUR", 2), ("JPY", 0), ("KWD", 3)])
PARTS = st.sampled_from([0, 1]) | st.floats(0, 1)


def valuation_of(parties):
    kinds = {kind: [name for name, (_, found) in parties.items() if found == kind] for kind in figures.KINDS}
    return figures.valuation({name: share for name, (share, _) in parties.items()}, **kinds)


@settings(max_examples=400)
@given(
    parties=PARTIES.filter(
        lambda parties: any(share > 1e-9 and kind in ("", "overlap") for share, kind in parties.values())
    ),
    units=st.integers(1, 99) | st.integers(1, 10**17),
    currency=CURRENCIES,
    terms=st.tuples(PARTS, PARTS, PARTS),
    absent=st.sampled_from(["reserve", "share"]),
    pools=st.sampled_from([None, {"drge": "70%", "equal": 0.2, "banzhaf": "10%"}, {"leave-one-out": 1}]),
    shuffler=st.randoms(use_true_random=False),
)
def test_amounts_and_reserve_are_the_budget_within_floor_and_cap(
    parties, units, currency, terms, absent, pools, shuffler
):
    (code, digits), fair = currency, units // len(parties)
    fee, floor = (int(Fraction(part) * fair) for part in terms[:2])
    cap = max(1, fee, floor) + int(Fraction(terms[2]) ** 3 * units)
    budget, *limits = (Decimal(count).scaleb(-digits) for count in (units, fee, floor, cap))
    policy = RewardPolicy(budget, code, base_fee=limits[0], floor=limits[1], cap=limits[2], absent=absent, pools=pools)
    valuation = valuation_of(parties)
    a = allocate(valuation, policy)

    assert sum(a.amounts.values()) + a.reserve == budget and 0 <= sum(a.held.values()) <= a.reserve
    for name, amount in a.amounts.items():
        due, kind = amount + a.held[name], parties[name][1]
        assert amount >= 0 and a.held[name] >= 0 and amount.as_tuple().exponent == -digits and due <= policy.cap
        assert due >= max(policy.floor, policy.base_fee) or not valuation.shares[name]
        assert not a.held[name] or kind in ("overlap", "doubtful") or (kind, absent) == ("absent", "reserve")
        assert not a.intervals or 0 <= a.intervals[name][0] <= amount <= a.intervals[name][1] <= policy.cap
    if a.reserve > sum(a.held.values()):  # money is left only when the cap stops everyone who has a share
        assert all(a.amounts[name] + a.held[name] == policy.cap for name, share in a.shares.items() if share)
    again = allocate(valuation_of(dict(shuffler.sample(list(parties.items()), len(parties)))), policy)
    assert (again.amounts, again.held) == (a.amounts, a.held)


@given(shares=st.lists(st.floats(0.001, 1), min_size=3, max_size=8), fee=st.integers(0, 50), floor=st.integers(0, 110))
def test_amounts_equal_a_search_for_the_rate(shares, fee, floor):
    policy = RewardPolicy(1000, "EUR", base_fee=fee, floor=floor, cap=340)
    amounts = allocate(figures.valuation(dict(zip("abcdefgh", shares, strict=False))), policy).amounts

    def dues(rate):
        return (fee + rate * np.array(shares)).clip(floor, 340)

    expected = dues(brentq(lambda rate: dues(rate).sum() - 1000, 0, 1e7))
    assert list(map(float, amounts.values())) == pytest.approx(expected, abs=0.01)


def test_an_absent_partys_equal_part_is_held_or_shared():
    valuation = figures.valuation({"a": 3, "b": 1, "c": 0, "d": 0}, absent=["c"])
    kept, shared = (allocate(valuation, RewardPolicy(1200, "JPY", absent=rule)) for rule in ("reserve", "share"))
    assert (kept.amounts, kept.held["c"], kept.reserve) == ({"a": 600, "b": 200, "c": 0, "d": 0}, 400, 400)
    assert (shared.amounts, shared.reserve) == ({"a": 900, "b": 300, "c": 0, "d": 0}, 0)


def test_doubtful_labels_collect_no_floor_or_equal_part_without_a_decision():
    valuation = figures.valuation({"a": 495, "b": 495, "c": 10}, doubtful=["c"])
    allocation = allocate(valuation, RewardPolicy(1000, "JPY", floor=100))
    assert allocation.amounts == {"a": 450, "b": 450, "c": 0} and allocation.held["c"] == 100
    allocation = allocate(valuation, RewardPolicy(1000, "JPY", pools={"drge": 0.7, "equal": 0.3}))
    assert allocation.amounts["c"] == 0 and allocation.held["c"] > 0


@pytest.mark.parametrize(
    ("terms", "amounts", "reserve"),
    [
        ({"flagged": "reserve"}, [300, 100, 100, 0], 500),
        ({"flagged": "release"}, [300, 100, 200, 400], 0),
        ({"flagged": "share"}, [675, 225, 100, 0], 0),
        ({"flagged": {"doubtful-labels": "share"}}, [540, 180, 180, 0], 100),
        ({"flagged": "share", "cap": 500}, [500, 400, 100, 0], 0),
        ({"flagged": "share", "cap": 400}, [400, 400, 100, 0], 100),
    ],
)
def test_a_policy_decides_on_held_money_in_advance(terms, amounts, reserve):
    valuation = figures.valuation({"a": 3, "b": 1, "c": 2, "d": 4}, overlap=["c"], doubtful=["d"])
    allocation = allocate(valuation, RewardPolicy(1000, "JPY", **terms))
    assert (list(allocation.amounts.values()), allocation.reserve) == (amounts, reserve)


@given(
    parties=PARTIES.filter(lambda parties: any(share > 1e-9 and kind == "" for share, kind in parties.values())),
    flagged=st.sampled_from(["release", "share", {"overlap": "release", "doubtful-labels": "share"}]),
    cap=st.integers(100, 1000),
)
def test_a_decision_takes_from_no_amount_and_keeps_to_budget_and_cap(parties, flagged, cap):
    valuation = valuation_of(parties)
    kept, decided = (allocate(valuation, RewardPolicy(1000, "EUR", cap=cap, flagged=x)) for x in ("reserve", flagged))
    assert all(kept.amounts[name] <= decided.amounts[name] <= cap for name in parties)
    assert 0 <= sum(decided.held.values()) <= decided.reserve
    assert all(kind == "absent" for name, (_, kind) in parties.items() if decided.held[name])


@pytest.mark.parametrize(
    ("basis", "figure"),
    [("shapley", "shapley"), ("banzhaf", "banzhaf"), ("leave-one-out", "leave_one_out"), ("rows", "rows")],
)
def test_a_pool_pays_in_proportion_to_its_positive_scores(basis, figure):
    scores = np.array([getattr(VALUATION, figure)[name] for name in "abc"]).clip(min=0)
    amounts = allocate(VALUATION, RewardPolicy(900, "EUR", pools={basis: 0.8, "equal": "20%"})).amounts
    assert [float(amounts[name]) for name in "abcx"] == pytest.approx(
        [*(60 + 720 * scores / scores.sum()), 0], abs=0.01
    )


def test_a_checkpoint_redivides_only_what_its_parties_had():
    first, later = figures.valuation({"a": 2, "b": 2, "c": 4}), figures.valuation({"a": 3, "b": 1})
    assert allocate(first, RewardPolicy(800, "JPY"), checkpoints={5: later}).amounts == {"a": 250, "b": 150, "c": 400}


def test_a_notebook_shows_names_as_text():
    allocation = allocate(figures.valuation({"<script>": 3, "b": 1}), RewardPolicy(4000, "EUR"))
    for page in (allocation._repr_html_(), allocation.valuation._repr_html_()):
        assert "<table" in page and "&lt;script&gt;" in page and "<script" not in page
    assert "3,000.00" in allocation._repr_html_()


@pytest.mark.parametrize("basis", ["drge", "deviation"])
def test_money_for_shared_rows_is_held_on_either_basis(basis):
    parties = cases.parties()
    valuation = value_parties(cases.net, parties | {"d": parties["a"]}, features=cases.FEATURES)
    allocation = allocate(valuation, RewardPolicy("1000.01", "EUR", basis))
    assert sum(allocation.amounts.values()) + sum(allocation.held.values()) == Decimal("1000.01")
    assert [name for name, held in allocation.held.items() if held] == ["a", "d"]
    assert all(float(allocation.amounts[n]) == pytest.approx(1000 * s, abs=0.02) for n, s in allocation.shares.items())


def test_the_plain_rule_pays_in_proportion_to_deviation():
    allocation = allocate(VALUATION, RewardPolicy("1000", "EUR", basis="deviation"))
    total = sum(VALUATION.deviation[name] for name in "abc")
    expected = {name: 1000 * VALUATION.deviation[name] / total for name in "abc"} | {"x": 0}
    assert {name: float(amount) for name, amount in allocation.amounts.items()} == pytest.approx(expected, abs=0.01)
    assert allocate(VALUATION, RewardPolicy("1000", "EUR")).shares == pytest.approx(VALUATION.shares, abs=1e-15)


def test_the_callers_decimal_context_rounds_nothing():
    with decimal.localcontext(prec=3):
        amounts = allocate(VALUATION, RewardPolicy("1234567.89", "EUR")).amounts
    assert sum(amounts.values()) == Decimal("1234567.89")
