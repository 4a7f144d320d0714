"""The roster's terms for money: payees, approvers and the ledger's key."""

import pytest

from drdv_fl import InputError, create_key
from drdv_fl.identity.keys import PublicKey
from drdv_fl.identity.roster import Roster
from tests.office import IBANS, Office


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("ch93 0076 2011 6238 5295 7", IBANS["a"]),
        ("IBAN: CH93-0076-2011-6238-5295-7", IBANS["a"]),
        (" CH93\u00a00076\u202f2011 6238 5295 7\t", IBANS["a"]),
        ("vendor 4410", "vendor 4410"),
        ("V-17", "V-17"),
    ],
)
def test_a_payee_is_stored_in_one_spelling(tmp_path, typed, stored):
    assert PublicKey.load(create_key("a", tmp_path / "a.key", payee=typed)).payee == stored


@pytest.mark.parametrize(
    "typed",
    [
        "CH3900762011623852957",
        "CH930076201162385295",
        "CH93007620116238529577",
        "XH9300762011623852957",
        "C9300762011623852957",
        "CH93OO762011623852957",
    ],
)
def test_a_mistyped_iban_is_refused_and_no_key_is_made(tmp_path, typed):
    with pytest.raises(InputError, match="not a valid IBAN"):
        create_key("a", tmp_path / "a.key", payee=typed)
    assert not list(tmp_path.iterdir())


def test_one_account_for_two_members_needs_both_to_be_named(office):
    payees = {"b": "ch93 0076 2011 6238 5295 7"}
    for named in ([], ["b"]):
        with pytest.raises(InputError, match=r"\['a', 'b'\] have the same payee"):
            office.renew(payees=payees, shared_payees=named)
    office.renew(payees=payees, shared_payees=["a", "b"])
    assert [member.shares_payee for member in Roster.load(office.renew()).members] == [True, True, False]
    with pytest.raises(InputError, match="same payee"):
        office.renew(payees={"a": "Vendor-1", "b": "vendor 1"})


def test_a_renewal_carries_every_term_over(tmp_path):
    office = Office(tmp_path, approvers=("treasurer", "chair"), quorum=2, patients={"b": 40})
    first = Roster.load(office.roster)
    office.renew(replace={"b": office.new_key("basel")})
    last = Roster.load(office.renew())
    assert (last.ledger, last.approvers, last.quorum) == (first.ledger, first.approvers, 2)
    assert last.consortium == first.fingerprint and last.agreed_patients == {"basel": 40}
    assert last.member("basel").former_keys == (first.member("b").signing_key,)


def test_an_approver_that_is_a_member_leaves_or_changes_its_key_with_it(office):
    office.renew(approvers=[f"{office.key(name)}.pub" for name in "bc"])
    roster = Roster.load(office.renew(replace={"b": office.new_key("basel")}, remove=["c"]))
    assert roster.approvers == (roster.member("basel").identity(),)
    with pytest.raises(InputError, match="Every approver leaves"):
        office.renew(remove=["basel"], add=[office.new_key("d")])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda office: {"quorum": 2}, "2 must sign an approval, but only 1 may"),
        (lambda office: {"quorum": 0}, "quorum"),
        (lambda office: {"approvers": [f"{office.key('b')}.pub"] * 2}, "Each approver needs"),
        (lambda office: {"ledger": f"{office.key('treasurer')}.pub"}, "needs a key of its own"),
        (lambda office: {"ledger": office.key("ledger")}, "as a drdv-fl public key"),
        (lambda office: {"add": [office.new_key("\uff21", "wide")]}, "Each member needs"),
        (lambda office: {"payees": {"z": "vendor 1"}}, "no member 'z'"),
    ],
)
def test_terms_that_cannot_work_are_refused(office, change, message):
    with pytest.raises(InputError, match=message):
        office.renew(**change(office))


@pytest.mark.parametrize(
    ("old", "new"),
    [("quorum = 1", "quorum = 2"), ('"treasurer"', '"chair"'), ("shares_payee = false", "shares_payee = true")],
)
def test_each_term_is_signed(office, old, new):
    office.roster.write_text(office.roster.read_text().replace(old, new))
    with pytest.raises(InputError, match="changed after"):
        Roster.load(office.roster)
