"""Showing a ledger's entries in a terminal, and writing their outputs."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from drdv_fl.audit.signing import sign_draft
from drdv_fl.cli.progress import plain_console
from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.ledger import Ledger, check_apart
from drdv_fl.ledger.snapshot import Snapshot
from drdv_fl.report.folder import prepare_folder, publish, write_report
from drdv_fl.report.journal import approvals, journal_csv
from drdv_fl.report.manifest import JOURNAL, PAYMENTS, PAYOUTS, TRANSFER
from drdv_fl.report.terminal import comparison, history, terminal_report
from drdv_fl.report.transfer import Payer
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.storage.files import check_new, write_new


@contextmanager
def output_folder(out: Path, prepare: Callable[[Path], Path] = prepare_folder) -> Iterator[Path]:
    """Check, before anything is recorded, that outputs can be written to `out`. A failure leaves no new folder."""
    path = out.expanduser().absolute()
    new_folders = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        yield prepare(out)
    except (InputError, OSError):
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()
        raise


@contextmanager
def ledger_and_outputs(folder: Path, key: Path | None, out: Path) -> Iterator[Ledger]:
    """Open a ledger whose outputs are to go to the `output_folder` `out`."""
    ledger = Ledger(folder, key)
    check_apart(ledger, out)
    with output_folder(out):
        yield ledger


def show_entry(
    ledger: Ledger, entry: int, out: Path, *, payments: bool = True, payer: Payer | None = None, again: bool = False
) -> None:
    """Print the payouts of the entry with this number, write its outputs to `out`, and suggest the next commands.

    The keyword arguments are those of `publish`.
    """
    book = ledger.written()
    snapshot = Snapshot.of(book, entry)
    try:
        written = publish(ledger, entry, out, payments=payments, payer=payer, again=again)
    except (InputError, OSError) as error:
        retry = _command(ledger, "report", f"--entry {entry} --out DIR")
        raise InputError(f"Entry {entry} is recorded, but its outputs are not whole ({error}). Run: {retry}") from None

    console = plain_console()
    console.print(terminal_report(snapshot.draft.allocation, snapshot))
    sheets = [name for name in (PAYMENTS, TRANSFER, JOURNAL) if (written / name).exists()] or [PAYOUTS]
    console.print(f"Wrote {', '.join(sheets)}, report.html and the statements to {written}", soft_wrap=True)
    routes = list(book.routes(entry).values()) if payments else []
    if "function" in routes:
        console.print(f"{routes.count('function')} payments were sent already, and are left out.")
    if "file" in routes:
        fate = "repeated. Pay only one of the files" if again else "left out. If it was not paid, add --again"
        console.print(f"{routes.count('file')} payments went out in an earlier file, and are {fate}.", soft_wrap=True)
    for advice in _next_steps(ledger, book, snapshot):
        console.print(advice, soft_wrap=True)


def _next_steps(ledger: Ledger, book: Book, snapshot: Snapshot) -> Iterator[str]:
    allocation = snapshot.draft.allocation
    period = book.period_of(snapshot.draft.number)
    held = [name for name, amount in allocation.held.items() if amount]
    if held and not (period.approved and period.pending):
        party = shlex.quote(held[0]) if len(held) == 1 else "PARTY"
        command = _command(ledger, "correct", f"--period {shlex.quote(allocation.period)} --reason TEXT --out DIR")
        yield f"To settle what is held: {command} --release {party} (or --share {party})"
    if period.pending == snapshot.draft.number:
        consent = " ".join(["--signer FILE"] * book.roster.quorum) if book.roster else "--by NAME"
        yield f"To approve it: {_command(ledger, 'approve', f'--entry {period.pending} {consent} --out DIR')}"


def _command(ledger: Ledger, name: str, options: str) -> str:
    key = f" --key {shlex.quote(str(ledger.key_file))}" if ledger.key_file else ""
    return f"drdv-fl {name} {shlex.quote(str(ledger.folder))}{key} {options}"


def show_signing(folder: Path, roster: Path, key: Path, out: Path) -> None:
    """Sign the draft whose outputs are in `folder`, and print what was signed."""
    snapshot = sign_draft(folder, roster=roster, key=key, out=out)
    allocation = snapshot.draft.allocation
    console = plain_console()
    console.print(terminal_report(allocation, snapshot))
    console.print(f"You signed these amounts for period {allocation.period!r}. Hand over {out}.", soft_wrap=True)


def write_journal(folder: Path, out: Path) -> None:
    """Write the journal of the ledger in `folder` to the new file `out`."""
    text = journal_csv(approvals(Ledger(folder).written()))
    check_new(out)
    write_new(out, text.encode())


def show_what_if(folder: Path, policy: Path, entry: int | None, out: Path | None) -> None:
    """Print an entry's amounts beside those that another policy would give. With `out`, write a report too."""
    ledger = Ledger(folder)
    allocation = ledger.what_if(RewardPolicy.load(policy), entry)
    console = plain_console()
    console.print(comparison(ledger.allocation(entry), allocation))
    if out:
        written = write_report(allocation, out)
        console.print(f"Wrote the report to {written}", soft_wrap=True)


def show_history(folder: Path) -> None:
    """Print the entries and the balances of the ledger in `folder`."""
    book = Ledger(folder).written()
    plain_console().print(history(book))
