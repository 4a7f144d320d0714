import decimal
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drdv_fl import InputError, RewardPolicy, allocate, value_parties
from tests import cases

VALUATION = value_parties(cases.net, cases.parties() | {"x": cases.rows(3)}, features=cases.FEATURES)
SHARES = st.dictionaries(st.text(max_size=3), st.sampled_from([0, 0.25]) | st.floats(0, 1), min_size=1, max_size=9)


@settings(max_examples=200)
@given(
    shares=SHARES.filter(lambda shares: any(shares.values())),
    units=st.integers(1, 10**17),
    currency=st.sampled_from([("EUR", 2), ("JPY", 0), ("KWD", 3)]),
    shuffler=st.randoms(use_true_random=False),
)
def test_whole_minor_units_add_up_to_the_budget_in_any_order(shares, units, currency, shuffler):
    code, digits = currency
    policy = RewardPolicy(Decimal(units).scaleb(-digits), code)
    amounts = allocate(replace(VALUATION, shares=shares), policy).amounts
    assert sum(amounts.values()) == policy.budget == Decimal(units).scaleb(-digits)
    for name, amount in amounts.items():
        assert amount.as_tuple().exponent == -digits
        assert (
            abs(int(amount.scaleb(digits)) - units * Fraction(shares[name]) / sum(map(Fraction, shares.values()))) < 1
        )
    reordered = dict(shuffler.sample(list(shares.items()), len(shares)))
    assert allocate(replace(VALUATION, shares=reordered), policy).amounts == amounts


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
    assert allocate(VALUATION, RewardPolicy("1000", "EUR")).shares == VALUATION.shares


def test_the_callers_decimal_context_rounds_nothing():
    with decimal.localcontext(prec=3):
        amounts = allocate(VALUATION, RewardPolicy("1234567.89", "EUR")).amounts
    assert sum(amounts.values()) == Decimal("1234567.89")


@pytest.mark.parametrize("budget", [500000, 500000.0, " 500000 ", Decimal("5E+5")])
def test_a_budget_may_be_any_plain_number(budget):
    assert RewardPolicy(budget, "jpy") == RewardPolicy("500000", "JPY")


@pytest.mark.parametrize("budget", ["500,000", "500.000", "0", "-5", "nan", "1e99", "", "9" * 19, True, 0.1 + 0.2])
def test_a_doubtful_budget_is_refused(budget):
    with pytest.raises(InputError, match="budget"):
        RewardPolicy(budget, "EUR")


@pytest.mark.parametrize("settings", [{"currency": "EURO"}, {"currency": "XAU"}, {"basis": "rows"}])
def test_an_unknown_currency_or_basis_is_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        RewardPolicy(**{"budget": 1, "currency": "EUR", **settings})
