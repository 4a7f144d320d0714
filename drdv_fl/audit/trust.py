"""Checking who signed, against what the checker holds: the roster, the ledger's public key, or a receipt.

Anybody can make a key and write a ledger that is consistent in itself, so without one of these nothing is verified.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drdv_fl.audit.outputs import read_receipt
from drdv_fl.audit.verdict import Verdict
from drdv_fl.definitions.errors import VerificationError
from drdv_fl.identity.keys import PublicKey
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.entries import Approved
from drdv_fl.ledger.snapshot import Receipt
from drdv_fl.ledger.unsigned import LAST_VERSION
from drdv_fl.storage.files import PathLike


@dataclass(frozen=True)
class Brought:
    """What a checker brought.

    Attributes
    ----------
    keys : dict of str
        By a phrase that says where it comes from, each signing key that the ledger is expected to have.
    inside : list of str
        Those phrases whose file lies in the very folder that is checked, and so vouches for nothing.
    """

    roster: Roster | None
    receipts: list[Receipt]
    keys: dict[str, str]
    inside: list[str]

    @classmethod
    def load(cls, target: Path, roster: PathLike | None, key: PathLike | None, receipts: Sequence[Path]) -> "Brought":
        """Read the files that were brought to check `target`."""
        found: dict[str, tuple[str | None, PathLike]] = {}
        own_roster = Roster.load(roster) if roster else None
        if roster and own_roster:
            found["the key that your roster names"] = (own_roster.ledger, roster)
        if key:
            public = PublicKey.load(key)
            found[f"the key that you brought, that of {public.name!r}"] = (public.signing_key, key)
        own_receipts = [read_receipt(path) for path in receipts]
        for path, receipt in zip(receipts, own_receipts, strict=True):
            found[f"the key of the receipt {str(path)!r}"] = (receipt.signer.signing_key, path)
        keys = {source: signing_key for source, (signing_key, _) in found.items() if signing_key}
        paths = {source: Path(found[source][1]).expanduser().resolve() for source in keys}
        inside = [source for source, path in paths.items() if path.is_relative_to(target.resolve())]
        return cls(own_roster, own_receipts, keys, inside)


def check_signer(signers: Sequence[str], brought: Brought, verdict: Verdict, *, rehearsal: bool) -> None:
    """Compare the keys that signed, of which the last is the present one, with those that were `brought`.

    Only the present key counts. One that was replaced may have been replaced because somebody else had it.
    """
    present = signers[-1]
    roster = brought.roster
    if roster and present in roster.former_ledgers:
        verdict.unchecked.append(
            "Your roster has replaced the key that signed this, so it does not vouch for it. Check the ledger as it is "
            "now, or outputs that 'drdv-fl report' has written again."
        )
        return
    for source, key in brought.keys.items():
        if key not in signers:
            raise VerificationError(f"The key that signed it, {present}, is not the one you brought: {source}.")
    independent = {source: key for source, key in brought.keys.items() if rehearsal or source not in brought.inside}
    vouching = [source for source, key in independent.items() if key == present]
    if vouching:
        verdict.checked.append(f"It is signed by {vouching[0]}.")
        return
    if independent:
        cause = "The key that you brought has been replaced, by"
    elif brought.inside:
        cause = "What you brought lies in the folder itself. Only its own key was available,"
    elif roster:
        cause = "Your roster names no key for the ledger. Only its own key was available,"
    else:
        cause = "Only its own key was available,"
    advice = (
        f"{cause} {present}. Whoever could replace the files could have made that key, so this does not show who "
        "signed them. Bring, by another route, the current roster that names the key (--roster), the ledger's public "
        "key (--key), or a receipt that you kept (--receipt)."
    )
    # A rehearsal pays nobody, so nothing rests on who signed it.
    (verdict.cautions if rehearsal else verdict.unchecked).insert(0, advice)


def check_roster(book: Book, roster: Roster, verdict: Verdict) -> None:
    """Check that the ledger goes by the checker's `roster`, and that the approvers of no other have approved."""
    in_force = book.roster
    lineage = set(roster.lineage)
    if in_force is None or lineage.isdisjoint([*book.state.rosters, *in_force.renews]):
        raise VerificationError("The ledger holds neither the roster that you brought, nor one that it renews.")
    if in_force.fingerprint not in lineage:
        verdict.unchecked.append(
            f"The roster in force is {in_force.fingerprint}, which yours is not and does not renew. Bring that one."
        )
        return
    foreign = _approved_outside(book, lineage)
    if foreign:
        verdict.unchecked.append(
            f"Entries {foreign!r:.200} were approved under a roster that yours does not renew. Compare its fingerprint "
            "with a member's copy, and check with the ledger's public key (--key) in place of the roster."
        )
    else:
        verdict.checked.append("The roster in force is yours, or one that yours renews.")


def _approved_outside(book: Book, lineage: set[str]) -> list[int]:
    """The approvals that were made under a roster whose fingerprint is not in `lineage`."""
    foreign = []
    unsigned = []
    for number in book.approvals:
        event = book.entry(number).event
        assert isinstance(event, Approved)
        if event.roster is None:
            unsigned.append(number)
        elif event.roster not in lineage:
            foreign.append(number)
    # Rosters did not name their forerunners when approvals were unsigned, so only one of them can be in the lineage.
    rosters = [draft.roster for number, draft in book.drafts.items() if book.entry(number).version <= LAST_VERSION]
    is_linked = any(roster and roster.fingerprint in lineage for roster in rosters)
    return foreign if is_linked else unsigned + foreign
