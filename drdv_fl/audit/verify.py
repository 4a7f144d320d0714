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
from drdv_fl.ledger.standing import Receipt, Standing
from drdv_fl.report.manifest import MANIFEST, PAYMENTS, PAYOUTS, POLICY, Manifest, own_files
from drdv_fl.report.spreadsheet import safe_cell
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.storage.files import PathLike, read_bounded


@dataclass(frozen=True)
class Verdict:
    """In sentences: what was checked and held, what to bear in mind, and what was asked for and could not be done."""

    checked: list[str]
    cautions: list[str]
    unchecked: list[str]


def verify(
    path: PathLike, *, key: PathLike | None = None, audit: PathLike | None = None, receipts: Iterable[PathLike] = ()
) -> Verdict:
    """Check an output folder, a ledger's folder or one receipt, offline.

    Parameters
    ----------
    key : path or None
        The ledger's public key, obtained by another route than the folder.
    audit : path or None
        The folder of signed summaries. With it, the shares are computed again.
    receipts : paths
        Receipts that the ledger must bear out.

    Raises
    ------
    VerificationError
        At the first thing that fails, with its entry.
    """
    target, trusted, verdict = Path(path).expanduser(), key and PublicKey.load(key), Verdict([], [], [])
    extra = list(receipts)
    if not target.exists():
        raise InputError(f"There is no {str(path)!r}.")
    if target.is_file():
        if audit or extra:
            raise InputError("Summaries and further receipts can be checked only against a folder.")
        receipt = _receipt(target)
        verdict.checked.append(_describe(receipt))
        signer, rehearsal = receipt.signer, receipt.rehearsal
    else:
        book = _folder(target, verdict)
        for other in extra:
            _bear_out(book, Path(other), verdict)
        _shares(book, audit, verdict)
        signer, rehearsal = book.entries[0].signer, any(d.allocation.valuation.rehearsal for d in book.drafts.values())
        if not extra:
            verdict.cautions.append("Entries removed from the end would show only against a later receipt (--receipt).")
    _signer(signer, trusted or None, verdict)
    if rehearsal:
        verdict.cautions.append("It holds a rehearsal, which is not for payment.")
    return verdict


def _folder(folder: Path, verdict: Verdict) -> Book:
    is_output = any(own_files(folder))
    book = read_chain(folder / (COPY if is_output else ENTRIES))
    if not book.entries:
        raise VerificationError(f"Ledger entry 1 is missing: {str(folder)!r} holds no ledger.")
    verdict.checked.append(f"The ledger is whole up to entry {len(book.entries)}: each is signed and follows the last.")
    verdict.checked.append("Every amount and payment follows exactly from the recorded shares and policy.")
    for period, draft in book.latest.items():
        state = "approved" if book.approved.get(period) is draft else "a draft that is not approved"
        roster = draft.origin.sources and draft.origin.sources.roster
        members = f" Its roster is {roster.fingerprint}." if roster else ""
        name = f" for period {draft.allocation.period!r}" if period else ""
        verdict.checked.append(f"The latest allocation{name} is entry {draft.number}, {state}.{members}")
    if is_output:
        _outputs(folder, book, verdict)
    return book


def _outputs(folder: Path, book: Book, verdict: Verdict) -> None:
    with _failing(f"{MANIFEST}, which lists the files of entry {len(book.entries)},"):
        manifest, _ = Manifest.read(folder / MANIFEST)
    standing = _pinned(book, manifest.entry, manifest.entry_hash, manifest.signer, MANIFEST)
    allocation, present, files = standing.draft.allocation, set(own_files(folder)), {}
    for name in sorted({*manifest.files, *present, PAYOUTS, POLICY} - {MANIFEST}):
        with _failing(f"{name!r}, a file of entry {manifest.entry},"):
            if name not in present:
                raise InputError("it is missing")
            if name not in manifest.files:
                raise InputError("it was not signed with the others")
            files[name] = read_bounded(folder / name, MAX_BYTES)
            if sha256(files[name]) != manifest.files[name]:
                raise InputError("it was changed after it was signed")

    # A signature shows only who wrote a file, so those that money follows are compared with the ledger too.
    payouts = [(name, amount, "", "") for name, amount in allocation.amounts.items()]
    payments = [(p.party, p.amount, p.payee, p.idempotency_key) for p in standing.payments.values()]
    for name, rows in ((PAYOUTS, payouts), (PAYMENTS, payments)):
        with _failing(f"{name!r}, a file of entry {manifest.entry},"):
            _same_rows(files.get(name, b""), rows)
    with _failing(f"{POLICY!r}, a file of entry {manifest.entry},"):
        if RewardPolicy.load(folder / POLICY).fingerprint != allocation.policy.fingerprint:
            raise InputError("it is not the policy that the entry records")
    verdict.checked.append(f"The {len(files)} files of entry {manifest.entry} are unchanged, and match its amounts.")


def _same_rows(data: bytes, expected: Iterable[tuple[str, Decimal, str, str]]) -> None:
    try:
        rows = csv.DictReader(io.StringIO(data.decode(), newline=""))
        found = sorted([row.get(name, "") for name in ("party", "amount", "payee", "idempotency_key")] for row in rows)
    except (ValueError, TypeError, csv.Error):
        found = [[]]
    if found != sorted([safe_cell(str(cell)) for cell in row] for row in expected):
        raise InputError("its amounts or payees are not the entry's")


def _bear_out(book: Book, path: Path, verdict: Verdict) -> None:
    receipt = _receipt(path)
    standing = _pinned(book, receipt.entry, receipt.entry_hash, receipt.signer, f"the receipt of {receipt.party!r}")
    if receipt.party not in standing.draft.allocation.amounts or standing.receipt(receipt.party) != receipt:
        raise VerificationError(f"The receipt of {receipt.party!r} has other figures than entry {receipt.entry}.")
    verdict.checked.append(f"The ledger bears out the receipt of {receipt.party!r} for entry {receipt.entry}.")


def _pinned(book: Book, number: int, digest: str, signer: Identity, source: str) -> Standing:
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
        return Standing.of(book, number)


def _shares(book: Book, audit: PathLike | None, verdict: Verdict) -> None:
    if audit is None:
        verdict.cautions.append("The shares were taken as recorded. With the summaries (--audit), they are recomputed.")
        return
    from drdv_fl.audit.rescore import TOLERANCE, rescore  # only this check needs torch
    from drdv_fl.ledger.replies import stored_replies

    folder = Path(audit).expanduser()
    folder = folder / SUMMARIES if (folder / SUMMARIES).is_dir() else folder
    for draft in (draft for draft in book.drafts.values() if not draft.corrections):
        if draft.origin.sources is None:
            verdict.unchecked.append(f"Entry {draft.number} was recorded without summaries to compute its shares from.")
            continue
        if release := EARLIER_RULES.get(draft.origin.rule):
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


def _signer(signer: Identity, trusted: Identity | None, verdict: Verdict) -> None:
    if trusted is None:
        verdict.cautions.insert(
            0,
            f"Only its own key was at hand, {signer.signing_key}. Whoever could replace the files could replace that "
            "key too, so this does not show who signed them. Bring the ledger's public key by another route (--key).",
        )
    elif trusted.signing_key != signer.signing_key:
        raise VerificationError(
            f"The key that signed from entry 1 on, {signer.signing_key}, is not the one you brought."
        )
    else:
        verdict.checked.append(f"It is signed by the key that you brought, that of {trusted.name!r}.")


def _receipt(path: Path) -> Receipt:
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
    try:
        yield
    except InputError as error:
        raise VerificationError(f"{subject} fails: {error}") from None
