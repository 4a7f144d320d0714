"""Payments stay within the budgets, and a correction changes only what it names."""

import pytest

from drdv_fl import InputError, RewardPolicy, verify

SWAPPED = {"a": 3, "b": 5, "c": 2}


def totals(office, total):
    return {name: value for name, balance in office.ledger.balances().items() if (value := getattr(balance, total))}


@pytest.fixture
def overpaid(office):
    """A rerun has moved 200 of the 1,000 that were paid for 2027 from a to b."""
    office.approve(office.draft("2027"))
    assert office.settle(office.draft("2027", SWAPPED), "new data") == {}
    return office


def test_what_a_rerun_owes_is_paid_when_the_overpayment_is_set_off(overpaid):
    assert (totals(overpaid, "owed"), totals(overpaid, "overpaid")) == ({"b": 200}, {"a": 200})
    assert overpaid.settle(overpaid.draft("2028")) == {"a": 300, "b": 500, "c": 200}
    assert totals(overpaid, "owed") == totals(overpaid, "overpaid") == {}


def test_what_a_rerun_owes_is_paid_as_the_overpayment_is_returned(overpaid):
    ledger = overpaid.ledger
    entry = ledger.correct("2027", reason="first part", returned={"A": "150"})
    assert totals(overpaid, "returned") == {}
    assert overpaid.settle(entry) == {"b": 150}
    with pytest.raises(InputError, match=r"'a' is overpaid by 50\.00, and cannot return 50\.01"):
        ledger.correct("2027", reason="too much", returned={"a": "50.01"})
    assert overpaid.settle(ledger.correct("2027", reason="the rest", returned={"a": 50})) == {"b": 50}
    assert totals(overpaid, "returned") == {"a": 200} and totals(overpaid, "owed") == {}


def test_a_return_is_refused_once_the_overpayment_has_been_set_off(overpaid):
    entry = overpaid.ledger.correct("2027", reason="paid back", returned={"a": 200})
    overpaid.approve(overpaid.draft("2028"))
    with pytest.raises(InputError, match=r"overpaid by 0\.00"):
        overpaid.approve(entry)


def test_an_old_debt_takes_nothing_from_a_new_period(overpaid):
    assert overpaid.settle(overpaid.draft("2028", {"b": 1, "c": 1})) == {"b": 500, "c": 500}
    assert totals(overpaid, "owed") == {"b": 200}


def test_the_reserve_pays_debts_in_proportion_but_held_money_pays_none(office):
    office.approve(office.draft("2027", {"a": 6, "b": 1, "c": 3}, overlap=["c"]))
    entry = office.ledger.correct("2027", reason="a slip", amounts={"a": 400, "b": 300})
    assert office.settle(entry) == {} and totals(office, "held") == {"c": 150}
    entry = office.ledger.correct("2027", reason="not its rows", amounts={"c": 250})
    assert office.settle(entry) == {"b": 100, "c": 50} and totals(office, "owed") == {"b": 100, "c": 50}


def test_money_that_a_rerun_holds_after_paying_it_is_not_counted_twice(office):
    office.approve(office.draft("2027"))
    office.approve(office.draft("2027", doubtful=["c"]), "its labels")
    assert office.settle(office.draft("2028", {"a": 1, "b": 1})) == {"a": 500, "b": 500}


def test_a_budget_is_lowered_only_to_what_is_paid(office):
    office.approve(office.draft("2027"))
    lower = RewardPolicy(900, "EUR")
    entry = office.draft("2027", policy=lower)
    with pytest.raises(InputError, match=r"100\.00 more would have been paid"):
        office.approve(entry, "a smaller grant")
    office.ledger.discard(entry)
    amounts, returned = {"a": 450, "b": 270, "c": 180}, {"a": 50, "b": 30, "c": 20}
    office.approve(office.ledger.correct("2027", reason="a smaller grant", amounts=amounts, returned=returned))
    assert office.settle(office.draft("2027", policy=lower), "a smaller grant") == {}


def test_a_correction_waits_until_a_rerun_or_another_correction_is_discarded(office):
    ledger = office.ledger
    office.approve(office.draft("2027"))
    for make in (lambda: office.draft("2027", SWAPPED), lambda: ledger.correct("2027", reason="x", amounts={"a": 1})):
        pending = make()
        with pytest.raises(InputError, match=f"Entry {pending} .* Approve or discard it first"):
            ledger.correct("2027", reason="a deduction", amounts={"c": 150})
        ledger.discard(pending, reason="a mistake")
        with pytest.raises(InputError, match="was discarded"):
            office.approve(pending, "all the same")
    office.approve(ledger.correct("2027", reason="a deduction", amounts={"c": 150}))
    assert totals(office, "earned") == {"a": 500, "b": 300, "c": 150}
    assert not verify(ledger.folder, roster=office.roster).unchecked


def test_discarding_a_correction_leaves_the_draft_that_it_changed(office):
    ledger, first = office.ledger, office.draft("2027")
    ledger.discard(ledger.correct("2027", reason="a slip", amounts={"a": 1}))
    assert ledger.allocation().amounts["a"] == 500 and office.settle(first)["a"] == 500
    with pytest.raises(InputError, match="already approved"):
        ledger.discard(first)


def test_a_period_whose_only_draft_is_discarded_is_gone(office):
    office.ledger.discard(office.draft("2027"))
    with pytest.raises(InputError, match="no period '2027'"):
        office.ledger.correct("2027", reason="a slip", amounts={"a": 1})
    with pytest.raises(InputError, match="has no draft"):
        office.ledger.allocation()
    assert sum(office.settle(office.draft("2027")).values()) == 1000
