import shutil

import pytest

from drdv_fl import InputError, Ledger, VerificationError, create_roster, publish, sign_draft, verify
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.ledger.chain import entry_name
from drdv_fl.ledger.entries import Entry
from tests import figures
from tests.office import Office, contents


@pytest.fixture
def board(tmp_path):
    return Office(tmp_path, approvers=("treasurer", "chair", "auditor"), quorum=2)


@pytest.mark.parametrize(
    ("signers", "message"),
    [
        ([], "2 must sign .* 0 did"),
        (["chair"], "2 must sign .* 1 did"),
        (["chair", "chair"], "2 must sign .* 1 did"),
        (["chair", "a"], "'a' may not approve"),
        (["chair", "ledger"], "'ledger' may not approve"),
        (["chair", "nobody"], r"nobody\.key.* no such file"),
    ],
)
def test_an_approval_needs_enough_of_the_named_approvers(board, signers, message):
    entry = board.draft("2027")
    before = contents(board.folder)
    with pytest.raises(InputError, match=message):
        board.ledger.approve(entry, by="the committee", signers=map(board.key, signers))
    assert contents(board.folder) == before


def test_any_member_approves_if_the_roster_names_nobody(tmp_path):
    office = Office(tmp_path, approvers=())
    entry = office.draft("2027")
    office.new_key("b", "stranger")
    with pytest.raises(InputError, match="may not approve"):
        office.ledger.approve(entry, signers=office.key("stranger"))
    office.ledger.approve(entry, by="anyone", signers=office.key("b"))
    assert "approved with the signature of b." in " ".join(verify(office.ledger.folder).checked)


def test_an_approver_signs_on_its_own_machine_and_for_one_draft_only(board, tmp_path):
    entry, signature = board.draft("2027"), tmp_path / "chair.signature"
    out = publish(board.ledger, entry, tmp_path / "draft")
    with pytest.raises(InputError, match="may not approve"):
        sign_draft(out, roster=board.roster, key=board.key("a"), out=signature)
    assert (
        sign_draft(out, roster=board.roster, key=board.key("chair"), out=signature).draft.allocation.amounts["a"] == 500
    )

    other = board.draft("2028")
    with pytest.raises(InputError, match="signed entry 2, and not entry 3"):
        board.ledger.approve(other, signers=[signature, board.key("treasurer")])
    (tmp_path / "edited").write_text(signature.read_text().replace("entry = 2", "entry = 3"))
    with pytest.raises(InputError, match="not an approver's signature of this draft"):
        board.ledger.approve(other, signers=[tmp_path / "edited", board.key("treasurer")])

    approval = board.ledger.approve(entry, signers=[signature, board.key("treasurer")])
    paid = publish(board.ledger, approval, tmp_path / "paid")
    assert "APPROVED by chair, treasurer" in (paid / "report.html").read_text()


def test_an_approver_signs_no_folder_that_was_changed(office, tmp_path):
    out = publish(office.ledger, office.draft("2027"), tmp_path / "draft")
    (out / "report.html").write_text("All is well.")
    with pytest.raises(VerificationError, match=r"report\.html"):
        sign_draft(out, roster=office.roster, key=office.key("treasurer"), out=tmp_path / "signature")


def test_an_approver_signs_no_draft_with_payees_that_its_own_roster_lacks(office, tmp_path):
    own = office.roster
    office.renew(payees={"b": "vendor 7"})
    out = publish(office.ledger, office.draft("2027"), tmp_path / "draft")
    with pytest.raises(InputError, match="is another"):
        sign_draft(out, roster=own, key=office.key("treasurer"), out=tmp_path / "signature")


def test_an_approver_that_was_replaced_stays_out_even_under_the_old_roster(office):
    old = office.roster
    office.ledger.adopt(office.renew(approvers=[office.new_key("chair")]))
    entry = office.draft("2027", roster=old)
    with pytest.raises(InputError, match="'treasurer' may not approve"):
        office.approve(entry)
    with pytest.raises(InputError, match="a later one is"):
        office.ledger.adopt(old)
    assert office.ledger.approve(entry, signers=[office.key("chair")]) == entry + 1


def test_the_ledgers_holder_cannot_bring_in_a_roster_of_its_own(office, tmp_path):
    members = [office.new_key(name, f"own-{name}") for name in "abc"]
    create_roster(tmp_path / "own.toml", key=office.key("own-a"), members=members)
    for action in (office.ledger.adopt, lambda roster: office.draft("2027", roster=roster)):
        with pytest.raises(InputError, match="Have a member of that one renew it"):
            action(tmp_path / "own.toml")


def test_neither_a_rehearsal_nor_a_run_without_its_roster_gets_round_the_approvers(office, tmp_path):
    with pytest.raises(InputError, match="takes no rehearsals"):
        figures.draft(office.ledger, "2027")
    real = office.ledger.allocation(office.draft("2027"))
    for ledger in (office.ledger, Ledger(tmp_path / "new")):
        with pytest.raises(InputError, match="recorded with its roster"):
            ledger.record(real)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("changes", "event", "message"),
    [({}, {"signatures": {}, "by": "finance"}, "1 must sign"), ({"version": 2}, {}, "earlier format")],
)
def test_the_ledgers_key_cannot_write_an_approval_alone(office, tmp_path, changes, event, message):
    number = office.approve(office.draft("2027"))
    path = shutil.copytree(office.ledger.folder, tmp_path / "copy") / "entries" / entry_name(number)
    entry, _ = Entry.read(path)
    forged = entry.model_copy(update={"event": entry.event.model_copy(update=event), **changes})
    path.write_bytes(forged.sign(PrivateKey.load(office.key("ledger"))))
    with pytest.raises(VerificationError, match=f"entry 3 .*{message}"):
        verify(tmp_path / "copy", roster=office.roster)
