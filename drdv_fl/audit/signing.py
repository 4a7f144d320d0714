"""An approver's signature of a draft, made from its output folder on the approver's own machine."""

from pathlib import Path

from drdv_fl.audit.outputs import check_outputs
from drdv_fl.audit.verdict import Verdict
from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.approvers import Signature, approver_of
from drdv_fl.ledger.chain import COPY, read_chain
from drdv_fl.ledger.snapshot import Snapshot
from drdv_fl.ledger.witnesses import Witnesses
from drdv_fl.storage.files import PathLike


def sign_draft(folder: PathLike, *, roster: PathLike, key: PathLike, out: PathLike) -> Snapshot:
    """Check a draft's output folder, and write an approver's signature of it for `Ledger.approve`.

    Parameters
    ----------
    folder : path
        The outputs of the draft, with the report that the approver has read.
    roster : path
        The approver's own copy of the roster, whose payees the draft must have.
    key : path
        The approver's private key.
    out : path
        A new file for the signature.

    Returns
    -------
    Snapshot
        What was signed. Its `draft.allocation` has the amounts.

    Raises
    ------
    InputError
        If the key may not approve, the folder fails its checks, or its entries are not those that this key saw before.
    """
    outputs = Path(folder).expanduser()
    own_key = PrivateKey.load(key)
    own_roster = Roster.load(roster)
    book = read_chain(outputs / COPY)
    if not len(book):
        raise InputError(f"{str(folder)!r} is not the output folder of a draft.")
    draft = book.draft(check_outputs(outputs, book, Verdict()))
    book.awaiting(draft)
    if book.roster is None:
        raise InputError("A draft without a roster has no approvers. It is approved by name.")
    if book.roster.fingerprint not in own_roster.lineage:
        raise InputError(
            f"The draft's ledger goes by roster {book.roster.fingerprint}, and {str(roster)!r} is another."
        )
    signature = Signature.of(own_key, draft.number, book.state.hashes[draft.number - 1])
    approver_of(book.roster, signature)
    witnesses = Witnesses(book, [key])
    witnesses.check_copy(outputs / COPY)
    signature.save(Path(out).expanduser())
    witnesses.follow(outputs / COPY)
    return Snapshot.of(book, draft.number)
