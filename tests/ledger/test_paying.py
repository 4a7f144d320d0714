"""Each payment goes out once, under one key."""

import csv
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from drdv_fl import InputError, Ledger, RewardPolicy, publish, verify
from drdv_fl.ledger import outbox, writing
from drdv_fl.report import folder as outputs
from tests import figures
from tests.office import Office


def parties_in(folder):
    with (folder / "payments.csv").open() as file:
        return [row["party"] for row in csv.DictReader(file)]


def refuse(party):
    def send(payment):
        if payment.party == party:
            raise ConnectionError

    return send


def full_disk(*_):
    raise OSError(28, "No space left on device")


def test_a_file_and_the_function_share_one_record(office, tmp_path):
    ledger, approval = office.ledger, office.approve(office.draft("2027"))
    with pytest.raises(ConnectionError):
        ledger.pay(refuse("b"))
    assert parties_in(publish(ledger, approval, tmp_path / "first")) == ["b", "c"]
    assert ledger.pay(pytest.fail) == [] and parties_in(publish(ledger, approval, tmp_path / "second")) == []
    again = publish(ledger, approval, tmp_path / "again", again=True)
    assert (again / "payments.csv").read_bytes() == (tmp_path / "first/payments.csv").read_bytes()
    assert not any(verify(tmp_path / name, roster=office.roster).unchecked for name in ("first", "second", "again"))


def test_outputs_without_payments_leave_them_to_the_function(office, tmp_path):
    out = publish(office.ledger, office.approve(office.draft("2027")), tmp_path / "out", payments=False)
    assert not list(out.glob("payments.*")) and len(office.ledger.pay(lambda _: None)) == 3


def test_payers_at_once_send_each_payment_once(office, tmp_path):
    approval, sent = office.approve(office.draft("2027")), []

    def pay(number):
        ledger = Ledger(office.ledger.folder, office.key("ledger"))
        if number % 2:
            sent.extend(parties_in(publish(ledger, approval, tmp_path / str(number))))
        else:
            ledger.pay(lambda payment: sent.append(payment.party))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(pay, range(4)))
    assert sorted(sent) == ["a", "b", "c"]


def test_nothing_is_sent_that_could_not_be_recorded(office, monkeypatch):
    def read_only(path, *_):
        raise InputError(f"Cannot write to the folder {path}.")

    office.approve(office.draft("2027"))
    monkeypatch.setattr(writing, "writable_folder", read_only)
    with pytest.raises(InputError, match="Cannot write"):
        office.ledger.pay(pytest.fail)


def test_what_was_accepted_is_not_sent_again_though_its_entry_was_never_written(office, tmp_path, monkeypatch):
    approval = office.approve(office.draft("2027"))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(outbox, "record_sent", full_disk)
        office.ledger.pay(refuse("c"))
    assert parties_in(publish(office.ledger, approval, tmp_path / "out")) == ["c"]


def test_a_file_that_could_not_be_recorded_is_taken_back(office, tmp_path, monkeypatch):
    approval = office.approve(office.draft("2027"))
    monkeypatch.setattr(outputs, "record_sent", full_disk)
    with pytest.raises(OSError, match="No space"):
        publish(office.ledger, approval, tmp_path / "out")
    assert not (tmp_path / "out/payments.csv").exists()


def test_a_payment_keeps_its_key_even_if_every_record_of_it_is_lost(office, tmp_path, other_machine):
    backup = shutil.copytree(office.folder, tmp_path / "backup")

    def keys(period="2027", renew=False, **settings):
        shutil.rmtree(office.folder)
        shutil.copytree(backup, office.folder)
        del office.rosters[1:]
        other_machine()
        if renew:
            office.renew()
        office.approve(office.draft(period, **settings))
        return {payment.party: payment.idempotency_key for payment in office.ledger.payments()}

    first = keys()
    assert keys() == keys(" 2027.", renew=True) == first
    other_amounts = keys(weights={"a": 3, "b": 5, "c": 2})
    assert [party for party in first if other_amounts[party] == first[party]] == ["c"]
    for other in (keys("2028"), keys(policy=RewardPolicy(1000, "CHF"))):
        assert not {*other.values()} & {*first.values()}


def test_equal_amounts_have_other_keys_in_another_approval_or_consortium(office, tmp_path):
    office.approve(office.draft("2027", {"a": 1, "b": 1, "c": 2}, overlap=["c"]))
    office.approve(office.ledger.correct("2027", reason="its rows", release="c"))
    other = Office(tmp_path / "other")
    other.approve(other.draft("2027", {"a": 1, "b": 1, "c": 2}, overlap=["c"]))
    rehearsals = [figures.three_entries(tmp_path / name) for name in ("one", "two")]
    payments = [payment for ledger in (office.ledger, other.ledger, *rehearsals) for payment in ledger.payments()]
    assert len({payment.idempotency_key for payment in payments}) == len(payments) == 13
