"""Checking the files of an output folder, and receipts, against a ledger."""

import csv
import io
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from drdv_fl.audit.verdict import Verdict, failing
from drdv_fl.definitions.errors import InputError, VerificationError
from drdv_fl.identity.keys import Identity
from drdv_fl.identity.payees import account_of
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.drafts import Draft
from drdv_fl.ledger.payments import Payment
from drdv_fl.ledger.signed import MAX_BYTES, sha256
from drdv_fl.ledger.snapshot import Receipt
from drdv_fl.report.manifest import MANIFEST, PAYMENTS, PAYOUTS, POLICY, TRANSFER, Manifest, output_files
from drdv_fl.report.spreadsheet import safe_cell
from drdv_fl.report.transfer import transfers_in
from drdv_fl.storage.documents import read_toml
from drdv_fl.storage.files import read_bounded

_PAYMENT_COLUMNS = ("party", "amount", "payee", "idempotency_key")
_MISMATCH = "its amounts or payees are not the entry's"


def check_outputs(folder: Path, book: Book, verdict: Verdict) -> int:
    """Check the files in `folder` against `book`, its copy of the ledger, and return the entry that they show."""
    with failing(f"{MANIFEST}, which lists the files of entry {len(book)},"):
        manifest, _ = Manifest.read(folder / MANIFEST)
    allocation = _draft_named_by(book, manifest.entry, manifest.entry_hash, manifest.signer, MANIFEST).allocation
    if manifest.signer.signing_key != book.signer.signing_key:
        raise VerificationError(f"Another key signed {MANIFEST} than ledger entry {len(book)}.")
    present = set(output_files(folder))
    files = {}
    for name in sorted({*manifest.files, *present, PAYOUTS, POLICY} - {MANIFEST}):
        with failing(f"{name!r}, a file of entry {manifest.entry},"):
            if name not in present:
                raise InputError("it is missing")
            if name not in manifest.files:
                raise InputError("it was not signed with the others")
            files[name] = read_bounded(folder / name, MAX_BYTES)
            if sha256(files[name]) != manifest.files[name]:
                raise InputError("it was changed after it was signed")

    # A signature shows only who wrote a file, so the files that people pay from are compared with the ledger too.
    with failing(f"{PAYOUTS!r}, a file of entry {manifest.entry},"):
        if _rows_in(files[PAYOUTS]) != _rows((name, amount, "", "") for name, amount in allocation.amounts.items()):
            raise InputError(_MISMATCH)
    _check_payment_files(files, book.payments_of(manifest.entry), manifest.entry)
    with failing(f"{POLICY!r}, a file of entry {manifest.entry},"):
        if read_toml(folder / POLICY) != allocation.policy.terms:
            raise InputError("it is not the policy that the entry records")
    verdict.checked.append(f"The {len(files)} files of entry {manifest.entry} are unchanged, and match its amounts.")
    return manifest.entry


def read_receipt(path: Path) -> Receipt:
    """Raises VerificationError unless the receipt's own signer signed it."""
    with failing(f"The receipt {str(path)!r}"):
        return Receipt.read(path)[0]


def check_receipt(book: Book, receipt: Receipt, verdict: Verdict) -> None:
    """Raise VerificationError unless `book` holds the receipt's entry, with its figures."""
    source = f"the receipt of {receipt.party!r}"
    draft = _draft_named_by(book, receipt.entry, receipt.entry_hash, receipt.signer, source)
    is_party = receipt.party in draft.allocation.amounts
    if not is_party or Receipt.of(book, receipt.entry, receipt.party, receipt.signer) != receipt:
        raise VerificationError(f"The receipt of {receipt.party!r} has other figures than entry {receipt.entry}.")
    verdict.checked.append(f"The ledger matches the receipt of {receipt.party!r} for entry {receipt.entry}.")


def _check_payment_files(files: dict[str, bytes], payments: list[Payment], entry: int) -> None:
    """A file may lack the payments that went out on another route, but holds none twice, and no other."""
    with failing(f"{PAYMENTS!r}, a file of entry {entry},"):
        approved = _rows((each.party, each.amount, each.payee, each.idempotency_key) for each in payments)
        if _rows_in(files.get(PAYMENTS, b"")) - approved:
            raise InputError(_MISMATCH)
    if TRANSFER in files:
        with failing(f"{TRANSFER!r}, a file of entry {entry},"):
            orders = Counter(
                (each.idempotency_key, each.amount, each.currency, account_of(each.payee)) for each in payments
            )
            if PAYMENTS in files or Counter(transfers_in(files[TRANSFER])) - orders:
                raise InputError(_MISMATCH)


def _rows(rows: Iterable[tuple[str, Decimal, str, str]]) -> Counter[tuple[str, ...]]:
    """Rows of `_PAYMENT_COLUMNS`, as a CSV file would hold them."""
    return Counter(tuple(safe_cell(str(cell)) for cell in row) for row in rows)


def _rows_in(data: bytes) -> Counter[tuple[str, ...]]:
    """The `_PAYMENT_COLUMNS` of a CSV file's rows. A missing column counts as empty."""
    try:
        rows = csv.DictReader(io.StringIO(data.decode(), newline=""))
        return Counter(tuple(row.get(column, "") for column in _PAYMENT_COLUMNS) for row in rows)
    except (ValueError, csv.Error):
        raise InputError(_MISMATCH) from None


def _draft_named_by(book: Book, number: int, digest: str, signer: Identity, source: str) -> Draft:
    """The draft of entry `number`, if that has the hash and a signer that `source`, a signed file, gives."""
    if signer.signing_key not in {own.signing_key for own in book.state.signers.values()}:
        if number > len(book):
            raise VerificationError(f"Ledger entry {number} is missing, or another key signed {source}.")
        raise VerificationError(f"Another key signed {source} than ledger entry {number}.")
    if number > len(book):
        raise VerificationError(
            f"Ledger entry {number} is missing, though {source} names it. The ledger ends at entry {len(book)}, so it "
            "was cut short or is an older copy."
        )
    if number < 1 or book.state.hashes[number - 1] != digest:
        raise VerificationError(f"Ledger entry {number} is not the one that {source} names. It was rewritten.")
    with failing(f"Ledger entry {number}"):
        return book.draft(number)
