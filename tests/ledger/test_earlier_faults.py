"""A ledger of version 2 entries, with all that its release let through.

It paid "2029 Q1" and "2029Q1", paid 200 too much for a rerun of 2030, and ends with a draft for "2030.". Its key lies
in its folder. Its roster gives a and b one account, and c a mistyped one.
"""

import shutil
from pathlib import Path

import iso4217
import pytest

from drdv_fl import InputError, Ledger, RewardPolicy, create_key, publish, renew_roster, verify
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.ledger.entries import Entry
from drdv_fl.rewards import money
from tests import figures
from tests.office import IBANS

STORED = Path(__file__).parent / "version_2"


@pytest.fixture
def folder(tmp_path, other_machine):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.fixture
def upgraded(folder):
    """The steps that the manual gives."""
    (folder / "books/ledger.key").unlink()
    public = create_key("ledger", folder / "new.key")
    renew_roster(folder / "roster.toml", folder / "new.toml", key=folder / "a.key", ledger=public, payees=IBANS)
    ledger = Ledger(folder / "books", folder / "new.key")
    ledger.adopt(folder / "new.toml")
    return ledger


def approve(ledger, entry):
    number = ledger.approve(entry, signers=[ledger.folder.parent / "a.key"])
    return {payment.party: payment.amount for payment in ledger.payments() if payment.entry == number}


def test_it_opens_with_every_payment_and_says_what_went_wrong(folder):
    found = [f"{x.idempotency_key} {x.party} {x.amount} {x.payee}" for x in Ledger(folder / "books").payments()]
    assert found == (folder / "payments.txt").read_text().splitlines()
    cautions = " ".join(verify(folder / "books").cautions)
    assert "several spellings: ['2029 Q1', '2029Q1']" in cautions and "more than the budgets" in cautions


def test_nothing_is_approved_until_its_key_has_moved_and_its_payees_are_sound(folder):
    with pytest.raises(InputError, match=r"ledger\.key' lies in the ledger's folder"):
        approve(Ledger(folder / "books"), 9)
    key = (folder / "books/ledger.key").rename(folder / "moved.key")
    with pytest.raises(InputError, match=r"payee of 'c'.* not a valid IBAN"):
        approve(Ledger(folder / "books", key), 9)


def test_after_the_upgrade_the_excess_is_set_off(upgraded, folder):
    with pytest.raises(InputError, match="was paid as '2030'"):
        approve(upgraded, 9)
    upgraded.discard(9)
    assert approve(upgraded, upgraded.correct("2029Q1", reason="paid twice", amounts=dict.fromkeys("abc", 0))) == {}
    entry = figures.draft(upgraded, "2031", policy=RewardPolicy(2000, "EUR"), roster=folder / "new.toml")
    assert approve(upgraded, entry) == {"a": 300, "b": 300, "c": 200}
    assert not verify(upgraded.folder, roster=folder / "new.toml").unchecked


@pytest.mark.parametrize(("earlier", "count"), [("paid", 0), ("unpaid", 10)])
def test_payments_that_may_have_gone_out_in_a_file_are_sent_only_on_request(upgraded, earlier, count):
    with pytest.raises(InputError, match=r"entries \[2, 4, 6, 8\].*earlier="):
        upgraded.pay(pytest.fail)
    assert len(upgraded.pay(lambda _: None, earlier=earlier)) == count and upgraded.pay(pytest.fail) == []


@pytest.mark.parametrize("later_list", [lambda code: iso4217.Currency("???"), lambda code: iso4217.Currency("JPY")])
def test_a_currency_that_is_withdrawn_or_loses_its_cents_changes_nothing(upgraded, folder, monkeypatch, later_list):
    payments = upgraded.payments()
    monkeypatch.setattr(money, "Currency", later_list)
    assert upgraded.book().payments == payments
    entry = upgraded.correct("2030", reason="paid back", returned={"a": "0.50"})
    out = publish(upgraded, upgraded.approve(entry, signers=[folder / "a.key"]), folder / "out")
    assert not verify(out, roster=folder / "new.toml").unchecked and str(upgraded.balances()["a"].overpaid) == "199.50"


def test_its_key_cannot_dress_an_old_approval_as_a_signed_one(folder):
    path = folder / "books/entries/000008.json"
    entry, _ = Entry.read(path)
    forged = entry.model_copy(update={"event": entry.event.model_copy(update={"signatures": {"a": "00"}})})
    path.write_bytes(forged.sign(PrivateKey.load(folder / "books/ledger.key")))
    with pytest.raises(InputError, match=r"entry 8 .*did not have"):
        verify(folder / "books")
