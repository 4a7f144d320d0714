"""Nothing real is verified but against what the checker brought."""

import shutil

import pytest

from drdv_fl import Ledger, VerificationError, create_roster, publish, verify
from tests import figures
from tests.office import Office


@pytest.fixture
def out(office, tmp_path):
    return publish(office.ledger, office.approve(office.draft("2027")), tmp_path / "out")


def kept_receipt(out):
    return shutil.copy(next(out.glob("statements/a-*.json")), out.parent)


def test_the_roster_the_key_or_a_receipt_is_needed(office, out):
    receipt, key = kept_receipt(out), f"{office.key('ledger')}.pub"
    for target in (out, office.ledger.folder, receipt):
        (advice,) = verify(target).unchecked
        assert all(option in advice for option in ("--roster", "--key", "--receipt"))
        assert not verify(target, roster=office.roster).unchecked and not verify(target, key=key).unchecked
    assert not verify(out, receipts=[receipt]).unchecked


def test_what_lies_in_the_folder_itself_vouches_for_nothing(office, out):
    inside = {"key": out / "ledger.pub", "receipts": list(out.glob("statements/*.json"))}
    assert "in the folder itself" in verify(out, roster=shutil.copy(office.roster, out), **inside).unchecked[0]


def test_a_ledger_written_anew_fails_against_each(office, out, tmp_path):
    forger = Office(tmp_path / "forger")
    forger.approve(forger.draft("2027"))
    for brought in ({"roster": office.roster}, {"key": out / "ledger.pub"}, {"receipts": [kept_receipt(out)]}):
        with pytest.raises(VerificationError):
            verify(forger.ledger.folder, **brought)


def test_a_roster_that_names_no_key_vouches_for_nothing(consortium, tmp_path):
    figures.draft(Ledger(tmp_path / "books"), "2027", roster=consortium / "roster.toml")
    assert "names no key" in verify(tmp_path / "books", roster=consortium / "roster.toml").unchecked[0]


def test_a_later_roster_serves_and_an_earlier_one_does_not(office, out):
    first = office.roster
    assert not verify(out, roster=office.renew()).unchecked
    office.ledger.adopt(office.roster)
    assert "Bring that one" in verify(office.ledger.folder, roster=first).unchecked[0]


def test_an_approval_under_a_roster_that_the_checker_never_had_is_shown(office, tmp_path):
    members = [f"{office.key(name)}.pub" for name in "abc"]
    create_roster(tmp_path / "other.toml", key=office.key("b"), members=members)
    office.ledger.approve(office.draft("2027", roster=tmp_path / "other.toml"), signers=[office.key("b")])
    office.ledger.adopt(office.renew())
    assert "[3] were approved under a roster" in verify(office.ledger.folder, roster=office.roster).unchecked[0]


def test_on_the_machine_that_wrote_it_a_ledger_cut_short_is_a_fault(office, out):
    (office.ledger.folder / "entries/000004.json").unlink()
    with pytest.raises(VerificationError, match="entry 4 is missing"):
        verify(office.ledger.folder, roster=office.roster)
