"""One period or one member under several names."""

from unicodedata import normalize

import pytest

from drdv_fl import InputError, Ledger, publish, verify
from drdv_fl.ledger.spelling import plain_name, plain_period
from tests import cases, figures

PERIODS = [
    ["2029 Q1", "2029Q1", "2029-q01", "Q1 2029", "q1/2029", " 2029\u00a0Q 1.", "\uff12\uff10\uff12\uff19 Q1"],
    ["März 2029", normalize("NFD", "März 2029"), "2029 MARZ"],
    ["2029-03", "03/2029", "202903", "2029.3"],
    ["2029-1-11", "20290111"],
    ["2029-11-1"],
    ["2029"],
    ["2029 Q2"],
    ["2029 H1"],
    ["2029/2030", "2029\u20132030"],
    ["2030/2029"],
    ["Mar 2029 - Jun 2030"],
    ["Jun 2029 - Mar 2030"],
    ["一月"],
    ["二月"],
    ["***"],
    [""],
]


def test_spellings_of_one_period_agree_and_other_periods_differ():
    found = [set(map(plain_period, spellings)) for spellings in PERIODS]
    assert {len(plain) for plain in found} == {1} and len(set.union(*found)) == len(PERIODS)


def test_names_that_differ_in_a_vowel_sign_or_a_number_differ():
    assert len(set(map(plain_name, ["काल", "किल", "site 1", "site 11", "site 1-1", "007", "7"]))) == 7


@pytest.mark.parametrize("spelling", PERIODS[0][1:4])
def test_a_period_under_another_spelling_is_a_rerun(office, spelling):
    office.approve(office.draft("2029 Q1"))
    entry = office.draft(spelling)
    with pytest.raises(InputError, match="'2029 Q1' was paid by entry 2"):
        office.approve(entry)
    assert office.settle(entry, "run again") == {}


@pytest.mark.parametrize("name", ["ZÜRICH St. Anna", normalize("NFD", "Zürich St. Anna"), "zurich_st_anna"])
def test_a_rehearsals_party_under_another_spelling_keeps_its_balance(tmp_path, name):
    ledger = Ledger(tmp_path)
    for spelling in ("Zürich St. Anna", name):
        ledger.approve(figures.draft(ledger, "2027", {spelling: 1, "b": 1}), by="finance", reason="run again")
    assert {party: balance.paid for party, balance in ledger.balances().items()} == {name: 500, "b": 500}


def test_two_parties_of_one_run_never_share_an_account(tmp_path):
    ledger = Ledger(tmp_path)
    for weights in ({"A+": 3, "A-": 1}, {"A-": 1, "A+": 3}):
        ledger.approve(figures.draft(ledger, "2027", weights), by="finance", reason="run again")
    assert {party: balance.paid for party, balance in ledger.balances().items()} == {"A+": 750, "A-": 250}


CHANGES = {
    "new key": lambda office: {"remove": ["b"], "add": [office.new_key("b", "new")]},
    "new name": lambda office: {"remove": ["b"], "add": [office.new_key("basel", rename=office.key("b"))]},
    "both": lambda office: {"replace": {"B": office.new_key("basel")}},
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_member_keeps_its_balance_and_its_payee(office, change):
    office.approve(office.draft("2027"))
    office.approve(office.ledger.correct("2027", reason="a slip", amounts={"b": 200}))
    office.renew(**CHANGES[change](office))
    a, b, c = office.members
    assert office.settle(office.draft("2028", {a: 5, b: 3, c: 2})) == {a: 500, b: 200, c: 200}
    assert len(office.ledger.balances()) == 3 and len({payment.payee for payment in office.ledger.payments()}) == 3


def test_a_balance_follows_the_key_when_a_newcomer_takes_the_name(office):
    office.approve(office.draft("2027"))
    office.approve(office.ledger.correct("2027", reason="a slip", amounts={"b": 200}))
    renamed = office.new_key("basel", rename=office.key("b"))
    office.renew(replace={"b": renamed}, add=[office.new_key("b", "newcomer")])
    assert office.settle(office.draft("2028", {"a": 4, "b": 3, "basel": 3})) == {"a": 400, "b": 300, "basel": 200}


def test_an_earlier_period_is_corrected_after_a_member_has_changed_its_name_and_payee(office, tmp_path):
    office.approve(office.draft("2027", overlap=["b"]))
    office.ledger.adopt(office.renew(replace={"b": office.new_key("basel", payee="vendor 7")}))
    approval = office.approve(office.ledger.correct("2027", reason="its rows", release=["b"]))
    payment = office.ledger.payments()[-1]
    assert (payment.amount, payment.payee, office.ledger.balances()["basel"].paid) == (150, "vendor 7", 300)
    out = publish(office.ledger, approval, tmp_path / "out")
    assert not verify(out, roster=office.roster).unchecked and cases.read_payouts(out)["b"]["amount"] == "300.00"
