"""The output folder, which is safe to hand to the members: it holds no summary and no private key."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.chain import COPY, ENTRIES, entry_name
from drdv_fl.ledger.ledger import Ledger, check_apart
from drdv_fl.ledger.outbox import record_accepted, record_sent
from drdv_fl.ledger.payments import Payment
from drdv_fl.ledger.signed import sha256
from drdv_fl.ledger.snapshot import Receipt, Snapshot
from drdv_fl.report import manifest as names
from drdv_fl.report.journal import journal_csv
from drdv_fl.report.page import report_html, statements_html
from drdv_fl.report.spreadsheet import allocation_json, payments_csv, payouts_csv
from drdv_fl.report.transfer import Payer, transfer_xml
from drdv_fl.rewards.allocation import Allocation
from drdv_fl.storage.files import PathLike, writable_folder, write_new


def prepare_folder(out: PathLike, reserved: Sequence[str] = names.NAMES) -> Path:
    """Create the folder `out` before any work is done, and return its absolute path.

    Raises InputError if it cannot be written to, or already holds one of the `reserved` names.
    """
    folder = writable_folder(out)
    for name in reserved:
        if (folder / name).exists():
            raise InputError(f"{str(folder)!r} already holds {name!r}, which is never replaced. Name a new folder.")
    return folder


def write_report(allocation: Allocation, out: PathLike, *, notes: Sequence[str] = ()) -> Path:
    """Write an unsigned draft's report, payouts and statements, without a ledger.

    Parameters
    ----------
    out : path
        The output folder. It is made if need be, and earlier outputs in it are never replaced.
    notes : sequence of str
        Sentences about the data, shown at the end of the report.

    Returns
    -------
    Path
        The folder's absolute path.
    """
    folder = prepare_folder(out)
    write_files(folder, _files(allocation, notes, None))
    return folder


def publish(
    ledger: Ledger, entry: int, out: PathLike, *, payments: bool = True, payer: Payer | None = None, again: bool = False
) -> Path:
    """Write the outputs of a draft or an approval, signed so that `verify` can check them.

    Beside what `write_report` writes, these are the receipts, a copy of the ledger, and an approval's journal and
    payments. The ledger records those payments as gone out, so no other file holds them and `Ledger.pay` skips them.

    Parameters
    ----------
    entry : int
        The number of the draft or the approval in `ledger`.
    out : path
        The output folder. Earlier outputs in it are never replaced, and the ledger may not lie inside it.
    payments : bool
        False writes no file of payments, and leaves them to `Ledger.pay` or to a later call.
    payer : Payer or None
        With it, the payments are written as a credit transfer from its account, in place of payments.csv.
    again : bool
        Include the payments that went out in an earlier file, for when that was lost or the bank refused it.

    Returns
    -------
    Path
        The folder's absolute path.
    """
    book = ledger.written()
    check_apart(ledger, Path(out).expanduser())
    if not (payments and book.unsent(entry)):
        due = _due(book, entry, again) if payments else None
        return _write_signed(ledger, book, entry, out, due, payer)
    with ledger.writing() as writer:
        record_accepted(writer)
        folder = _write_signed(ledger, writer.book, entry, out, _due(writer.book, entry, again), payer)
        try:
            record_sent(writer, writer.book.unsent(entry), "file")
        except (InputError, OSError):
            for name in (names.PAYMENTS, names.TRANSFER):  # nobody may pay from a file that is not on record
                (folder / name).unlink(missing_ok=True)
            raise
    return folder


def _due(book: Book, entry: int, again: bool) -> list[Payment]:
    """The payments of an entry that its file is to hold."""
    routes = book.routes(entry)
    wanted = (None, "file") if again else (None,)
    return [payment for payment in book.payments_of(entry) if routes.get(payment.idempotency_key) in wanted]


def _write_signed(
    ledger: Ledger, book: Book, entry: int, out: PathLike, due: list[Payment] | None, payer: Payer | None
) -> Path:
    """Write the outputs of `entry`, with a file of the payments that are `due` unless that is None."""
    snapshot = Snapshot.of(book, entry)
    allocation = snapshot.draft.allocation
    key = ledger.key(book)
    signer = key.public().identity()

    files = {}
    # The copy reaches far enough to show that the key which signs these files is the ledger's.
    for name in map(entry_name, range(1, max(entry, *book.state.signers) + 1)):
        files[f"{COPY}/{name}"] = (ledger.folder / ENTRIES / name).read_bytes()
    for party in allocation.amounts:
        files[f"{_stem(party)}.receipt.json"] = Receipt.of(book, entry, party, signer).sign(key)
    files[names.PUBLIC_KEY] = key.public().to_toml().encode()
    files |= _files(allocation, snapshot.draft.origin.notes, snapshot)
    if snapshot.approval:
        files[names.JOURNAL] = journal_csv([snapshot]).encode()
        if payer and due:
            files[names.TRANSFER] = transfer_xml(allocation, due, payer)
        elif due is not None and not payer:
            files[names.PAYMENTS] = payments_csv(due).encode()
    hashes = {name: sha256(data) for name, data in files.items()}
    manifest = names.Manifest(signer=signer, entry=entry, entry_hash=snapshot.entry_hash, files=hashes)
    folder = prepare_folder(out)
    write_files(folder, files | {names.MANIFEST: manifest.sign(key)})
    return folder


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write new `files`, given by their paths relative to `folder`. After a crash, each is complete or absent.

    The payouts and payments come last, so nobody can pay from a folder whose writing was interrupted.
    """
    order = {names.POLICY: -1, names.PAYOUTS: 1, names.PAYMENTS: 2, names.TRANSFER: 2}
    for name in sorted(files, key=lambda name: order.get(name, 0)):
        (folder / name).parent.mkdir(exist_ok=True)
        write_new(folder / name, files[name])


def _files(allocation: Allocation, notes: Sequence[str], snapshot: Snapshot | None) -> dict[str, bytes]:
    texts = {f"{_stem(name)}.html": page for name, page in statements_html(allocation, snapshot).items()}
    texts[names.POLICY] = allocation.policy.to_toml()
    texts[names.FIGURES] = allocation_json(allocation, snapshot)
    texts[names.REPORT] = report_html(allocation, notes, snapshot)
    texts[names.PAYOUTS] = payouts_csv(allocation, snapshot)
    return {name: text.encode() for name, text in texts.items()}


def _stem(party: str) -> str:
    """A path that is safe on any system. The hash keeps apart names that have the same letters."""
    letters = unicodedata.normalize("NFKD", party).encode("ascii", "ignore").decode().lower()
    words = re.findall("[a-z0-9]+", letters[:40]) or ["party"]
    return f"{names.STATEMENTS}/{'-'.join(words)}-{sha256(party.encode())[:8]}"
