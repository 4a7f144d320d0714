"""One ledger for a consortium, with all its entries, and its key kept elsewhere."""

import shlex
import shutil

import pytest

from drdv_fl import InputError, Ledger, VerificationError, publish, renew_roster, sign_draft, verify
from drdv_fl.ledger.entries import Entry
from tests import figures


def put_back(backup, ledger):
    shutil.rmtree(ledger.folder)
    shutil.copytree(backup, ledger.folder)


def test_no_run_begins_the_ledger_that_a_roster_names(office, tmp_path, other_machine):
    key = shutil.copy(office.key("ledger"), tmp_path)
    other_machine()
    with pytest.raises(InputError, match="begin it with 'drdv-fl start'"):
        figures.draft(Ledger(tmp_path / "typo", key), "2027", roster=office.roster)
    with pytest.raises(InputError, match="has a ledger already"):
        Ledger(tmp_path / "typo", office.key("ledger")).start(office.roster)
    with pytest.raises(InputError, match="is not the key that signs"):
        Ledger(tmp_path / "typo", office.key("a")).start(office.roster)
    with pytest.raises(InputError, match="already"):
        office.ledger.start(office.roster)
    assert not (tmp_path / "typo").exists()


def test_a_roster_that_names_no_key_gets_one_ledger_too_and_its_key_lies_elsewhere(consortium, tmp_path):
    ledger, roster = Ledger(tmp_path / "books"), consortium / "roster.toml"
    ledger.approve(figures.draft(ledger, "2027", roster=roster), signers=[consortium / "b.key"])
    assert not any(b"private key" in path.read_bytes() for path in ledger.folder.rglob("*.*"))
    renew_roster(roster, tmp_path / "renewed.toml", key=consortium / "a.key")
    for each in (roster, tmp_path / "renewed.toml"):
        with pytest.raises(InputError, match="has a ledger already"):
            figures.draft(Ledger(tmp_path / "second"), "2027", roster=each)


def test_a_key_in_a_folder_that_is_handed_on_is_refused(office, tmp_path):
    entry = office.draft("2027")
    (tmp_path / "out").mkdir()
    with pytest.raises(InputError, match="which members get"):
        publish(
            Ledger(office.ledger.folder, shutil.copy(office.key("ledger"), tmp_path / "out")), entry, tmp_path / "out"
        )
    inside = shutil.copy(office.key("ledger"), office.ledger.folder)
    for key in (None, inside, office.key("ledger")):
        with pytest.raises(InputError, match="goes to an auditor"):
            Ledger(office.ledger.folder, key).discard(entry)


def test_a_lost_key_is_replaced_through_the_roster(office, tmp_path):
    approval = office.approve(office.draft("2027"))
    early, old_roster = publish(office.ledger, approval, tmp_path / "early"), office.roster
    office.new_key("successor")
    ledger = Ledger(office.ledger.folder, office.key("successor"))
    with pytest.raises(InputError, match="is not the key that signs"):
        ledger.adopt(office.renew())
    ledger.adopt(office.renew(ledger=f"{office.key('successor')}.pub"))
    with pytest.raises(InputError, match="is not the key that signs"):
        office.draft("2028", roster=old_roster)
    office.ledger = ledger
    assert sum(office.settle(office.draft("2028")).values()) == 1000

    receipts = list(early.glob("statements/*.receipt.json"))
    again = publish(ledger, approval, tmp_path / "again")
    for folder in (ledger.folder, again):
        assert not verify(folder, roster=office.roster, receipts=receipts).unchecked
    assert "has been replaced" in verify(ledger.folder, key=early / "ledger.pub").unchecked[0]
    assert "has replaced the key" in verify(early, roster=office.roster).unchecked[0]


@pytest.mark.parametrize("witness", ["state folder", "ledger", "treasurer"])
def test_a_restored_backup_is_noticed_by_any_one_witness_and_made_whole(office, tmp_path, other_machine, witness):
    ledger, entry = office.ledger, office.draft("2027")
    backup = shutil.copytree(ledger.folder, tmp_path / "backup")
    office.approve(entry)
    sent = ledger.pay(lambda _: None)
    put_back(backup, ledger)
    for name in {"ledger", "treasurer"} - {witness}:
        shutil.rmtree(f"{office.key(name)}.seen")
    if witness != "state folder":
        other_machine()

    with pytest.raises(VerificationError, match=r"entry 3 is missing.*older copy") as refusal:
        office.approve(entry)
    assert ledger.restore(shlex.split(str(refusal.value).partition("run: ")[2])[-1]) >= 1
    assert ledger.payments() == sent
    with pytest.raises(InputError, match="already approved"):
        office.approve(entry)


def test_an_approver_does_not_sign_a_ledger_that_went_another_way(office, tmp_path, other_machine):
    backup = shutil.copytree(office.ledger.folder, tmp_path / "backup")
    key = office.key("treasurer")
    sign_draft(
        publish(office.ledger, office.draft("2027"), tmp_path / "first"),
        roster=office.roster,
        key=key,
        out=tmp_path / "one",
    )
    put_back(backup, office.ledger)
    shutil.rmtree(f"{office.key('ledger')}.seen")
    other_machine()
    second = publish(office.ledger, office.draft("2027", {"a": 1, "b": 1, "c": 8}), tmp_path / "second")
    with pytest.raises(VerificationError, match="not the one that was signed before"):
        sign_draft(second, roster=office.roster, key=key, out=tmp_path / "two")
    with pytest.raises(VerificationError, match="Nothing was restored"):
        office.ledger.restore(tmp_path / "first")


def test_a_ledger_that_is_lost_whole_comes_back_from_an_output_folder(office, tmp_path):
    out = publish(office.ledger, office.approve(office.draft("2027")), tmp_path / "out", payments=False)
    shutil.rmtree(office.ledger.folder)
    assert office.ledger.restore(out) == 3 and len(office.ledger.pay(lambda _: None)) == 3


def test_adding_an_entry_reads_no_more_of_a_long_ledger_than_of_a_short_one(office, monkeypatch):
    reads, read = [], Entry.read
    monkeypatch.setattr(Entry, "read", lambda path: reads.append(path) or read(path))
    counts = []
    for period in range(2020, 2026):
        reads.clear()
        publish(office.ledger, office.approve(office.draft(str(period))), office.folder / str(period))
        counts.append(len(reads))
    assert len(set(counts)) == 1 and office.ledger.written().state == office.ledger.book().state


@pytest.mark.parametrize("damage", [b"", b"{}", None])
def test_a_damaged_checkpoint_costs_nothing_but_a_changed_entry_stops_the_next_approval(office, damage):
    path = office.ledger.folder / "checkpoint.json"
    office.approve(office.draft("2027"))
    path.write_bytes(path.read_bytes().replace(b"50000", b"10000") if damage is None else damage)
    assert office.settle(office.draft("2028"))["a"] == 500
    entry, early = office.draft("2029"), office.ledger.folder / "entries/000002.json"
    early.write_bytes(early.read_bytes().replace(b'"2027"', b'"2026"'))
    with pytest.raises(VerificationError, match="entry 2 "):
        office.approve(entry)
