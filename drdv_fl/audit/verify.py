"""Checking an output folder, a ledger or a receipt."""

import csv
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from drdv_fl.definitions.errors import InputError, VerificationError
from drdv_fl.identity.keys import Identity, PublicKey
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.chain import read_chain
from drdv_fl.ledger.ledger import COPY, ENTRIES, SUMMARIES
from drdv_fl.ledger.scores import EARLIER_RULES
from drdv_fl.ledger.signed import MAX_BYTES, sha256
from drdv_fl.ledger.snapshot import Receipt, Snapshot
from drdv_fl.report.manifest import MANIFEST, PAYMENTS, PAYOUTS, POLICY, Manifest, output_files
from drdv_fl.report.spreadsheet import safe_cell
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.storage.files import PathLike, read_bounded

_PAYMENT_COLUMNS = ("party", "amount", "payee", "idempotency_key")


@dataclass(frozen=True)
class Verdict:
    """The result of a check that found no fault, in sentences.

    Attributes
    ----------
    checked : list of str
        What was checked and found to be true.
    cautions : list of str
        What the checks cannot show.
    unchecked : list of str
        What was asked for and could not be checked.
    """

    checked: list[str]
    cautions: list[str]
    unchecked: list[str]


def verify(
    path: PathLike, *, key: PathLike | None = None, audit: PathLike | None = None, receipts: Iterable[PathLike] = ()
) -> Verdict:
    """Check an output folder, a ledger's folder or one receipt, offline.

    Parameters
    ----------
    path : path
        The folder, or the receipt's file.
    key : path or None
        The ledger's public key, obtained by another route than the folder.
    audit : path or None
        The folder of signed summaries. With it, the shares are computed again.
    receipts : paths
        Receipts that the ledger must match. Only these show that entries were removed from its end.

    Returns
    -------
    Verdict
        What was checked, and what was not.

    Raises
    ------
    VerificationError
        At the first thing that fails, with its entry.
    """
    target = Path(path).expanduser()
    trusted = PublicKey.load(key) if key else None
    receipt_paths = [Path(receipt) for receipt in receipts]
    verdict = Verdict([], [], [])
    if not target.exists():
        raise InputError(f"There is no {str(path)!r}.")
    if target.is_file():
        if audit or receipt_paths:
            raise InputError("Summaries and further receipts can be checked only against a folder.")
        receipt = _read_receipt(target)
        verdict.checked.append(_describe(receipt))
        signer = receipt.signer
        rehearsal = receipt.rehearsal
    else:
        book = _check_folder(target, verdict)
        for receipt_path in receipt_paths:
            _check_receipt(book, receipt_path, verdict)
        _check_shares(book, audit, verdict)
        signer = book.entries[0].signer
        rehearsal = any(draft.allocation.valuation.rehearsal for draft in book.drafts.values())
        if not receipt_paths:
            verdict.cautions.append("Entries removed from the end would show only against a later receipt (--receipt).")
    _check_signer(signer, trusted, verdict)
    if rehearsal:
        verdict.cautions.append("It holds a rehearsal, which is not for payment.")
    return verdict


def _check_folder(folder: Path, verdict: Verdict) -> Book:
    is_output = any(output_files(folder))
    book = read_chain(folder / (COPY if is_output else ENTRIES))
    if not book.entries:
        raise VerificationError(f"Ledger entry 1 is missing: {str(folder)!r} holds no ledger.")
    verdict.checked.append(f"The ledger is intact up to entry {len(book.entries)}: each is signed and in its place.")
    verdict.checked.append("Every amount and payment follows exactly from the recorded shares and policy.")
    for period, draft in book.latest.items():
        state = "approved" if book.approved.get(period) is draft else "a draft that is not approved"
        roster = draft.origin.sources and draft.origin.sources.roster
        members = f" Its roster is {roster.fingerprint}." if roster else ""
        name = f" for period {draft.allocation.period!r}" if period else ""
        verdict.checked.append(f"The latest allocation{name} is entry {draft.number}, {state}.{members}")
    if is_output:
        _check_outputs(folder, book, verdict)
    return book


def _check_outputs(folder: Path, book: Book, verdict: Verdict) -> None:
    with _failing(f"{MANIFEST}, which lists the files of entry {len(book.entries)},"):
        manifest, _ = Manifest.read(folder / MANIFEST)
    snapshot = _entry_named_by(book, manifest.entry, manifest.entry_hash, manifest.signer, MANIFEST)
    allocation = snapshot.draft.allocation
    present = set(output_files(folder))
    files = {}
    for name in sorted({*manifest.files, *present, PAYOUTS, POLICY} - {MANIFEST}):
        with _failing(f"{name!r}, a file of entry {manifest.entry},"):
            if name not in present:
                raise InputError("it is missing")
            if name not in manifest.files:
                raise InputError("it was not signed with the others")
            files[name] = read_bounded(folder / name, MAX_BYTES)
            if sha256(files[name]) != manifest.files[name]:
                raise InputError("it was changed after it was signed")

    # A signature shows only who wrote a file, so the files that people pay from are compared with the ledger too.
    payouts = [(name, amount, "", "") for name, amount in allocation.amounts.items()]
    payments = [
        (payment.party, payment.amount, payment.payee, payment.idempotency_key)
        for payment in snapshot.payments.values()
    ]
    for name, rows in ((PAYOUTS, payouts), (PAYMENTS, payments)):
        with _failing(f"{name!r}, a file of entry {manifest.entry},"):
            _check_csv(files.get(name, b""), rows)
    with _failing(f"{POLICY!r}, a file of entry {manifest.entry},"):
        if RewardPolicy.load(folder / POLICY).fingerprint != allocation.policy.fingerprint:
            raise InputError("it is not the policy that the entry records")
    verdict.checked.append(f"The {len(files)} files of entry {manifest.entry} are unchanged, and match its amounts.")


def _check_csv(data: bytes, expected: Iterable[tuple[str, Decimal, str, str]]) -> None:
    """The file must have the `expected` rows of `_PAYMENT_COLUMNS`, in any order. A missing column counts as empty."""
    mismatch = InputError("its amounts or payees are not the entry's")
    wanted = []
    for cells in expected:
        wanted.append([safe_cell(str(cell)) for cell in cells])
    try:
        found = []
        for row in csv.DictReader(io.StringIO(data.decode(), newline="")):
            found.append([row.get(column, "") for column in _PAYMENT_COLUMNS])
        found.sort()
    except (ValueError, TypeError, csv.Error):
        raise mismatch from None
    if found != sorted(wanted):
        raise mismatch


def _check_receipt(book: Book, path: Path, verdict: Verdict) -> None:
    receipt = _read_receipt(path)
    source = f"the receipt of {receipt.party!r}"
    snapshot = _entry_named_by(book, receipt.entry, receipt.entry_hash, receipt.signer, source)
    if receipt.party not in snapshot.draft.allocation.amounts or snapshot.receipt(receipt.party) != receipt:
        raise VerificationError(f"The receipt of {receipt.party!r} has other figures than entry {receipt.entry}.")
    verdict.checked.append(f"The ledger matches the receipt of {receipt.party!r} for entry {receipt.entry}.")


def _entry_named_by(book: Book, number: int, digest: str, signer: Identity, source: str) -> Snapshot:
    """The ledger as of entry `number`, if that has the hash and the signer that `source`, a signed file, gives."""
    if signer != book.entries[0].signer:
        raise VerificationError(f"Another key signed {source} than ledger entry 1.")
    if number > len(book.entries):
        raise VerificationError(
            f"Ledger entry {number} is missing, though {source} names it. The ledger ends at entry "
            f"{len(book.entries)}, so it was cut short or is an older copy."
        )
    if number < 1 or book.hashes[number - 1] != digest:
        raise VerificationError(f"Ledger entry {number} is not the one that {source} names. It was rewritten.")
    with _failing(f"Ledger entry {number}"):
        return Snapshot.of(book, number)


def _check_shares(book: Book, audit: PathLike | None, verdict: Verdict) -> None:
    if audit is None:
        verdict.cautions.append("The shares were taken as recorded. With the summaries (--audit), they are recomputed.")
        return
    from drdv_fl.audit.rescore import TOLERANCE, rescore  # only this check needs torch
    from drdv_fl.ledger.replies import stored_replies

    folder = Path(audit).expanduser()
    if (folder / SUMMARIES).is_dir():
        folder = folder / SUMMARIES
    for draft in book.drafts.values():
        if draft.corrections:  # it has the scores of the draft that it corrects
            continue
        if draft.origin.sources is None:
            verdict.unchecked.append(f"Entry {draft.number} was recorded without summaries to compute its shares from.")
            continue
        release = EARLIER_RULES.get(draft.origin.rule)
        if release:
            with _failing(f"Ledger entry {draft.number}"):
                for server_round in draft.valuations:
                    stored_replies(draft, server_round, folder)
            verdict.checked.append(f"Entry {draft.number}: the parties signed its policy and summaries.")
            verdict.unchecked.append(
                f"Entry {draft.number} was scored under rule {draft.origin.rule}, so its shares were not computed "
                f"again. drdv-fl {release} can do that, on an output folder that holds no entry of a later release."
            )
            continue
        with _failing(f"Ledger entry {draft.number}"):
            largest = rescore(draft, draft.origin.sources, folder)
        verdict.checked.append(
            f"Entry {draft.number}: the parties signed its policy and summaries. Under rule {draft.origin.rule} these "
            f"give its shares to within {largest:.6%} of the pot ({TOLERANCE:.2%} is allowed)."
        )


def _check_signer(signer: Identity, trusted: Identity | None, verdict: Verdict) -> None:
    if trusted is None:
        verdict.cautions.insert(
            0,
            f"Only its own key was available, {signer.signing_key}. Whoever could replace the files could replace that "
            "key too, so this does not show who signed them. Bring the ledger's public key by another route (--key).",
        )
    elif trusted.signing_key != signer.signing_key:
        raise VerificationError(
            f"The key that signed from entry 1 on, {signer.signing_key}, is not the one you brought."
        )
    else:
        verdict.checked.append(f"It is signed by the key that you brought, that of {trusted.name!r}.")


def _read_receipt(path: Path) -> Receipt:
    with _failing(f"The receipt {str(path)!r}"):
        return Receipt.read(path)[0]


def _describe(receipt: Receipt) -> str:
    state = f"approved, with {receipt.payment:,} to be paid" if receipt.approved else "a draft that is not approved"
    return (
        f"The receipt is unchanged. For period {receipt.period!r}, {receipt.party!r} gets {receipt.currency} "
        f"{receipt.amount:,}, and {receipt.held:,} is held. Entry {receipt.entry} is {state}."
    )


@contextmanager
def _failing(subject: str) -> Iterator[None]:
    """Turn an InputError, which gives a bare cause, into a VerificationError that names its `subject`."""
    try:
        yield
    except InputError as error:
        raise VerificationError(f"{subject} fails: {error}") from None
