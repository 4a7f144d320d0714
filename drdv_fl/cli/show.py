"""Showing a ledger's entries in a terminal, and writing their outputs."""

import shlex
from pathlib import Path

from drdv_fl.cli.progress import plain_console
from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.ledger import Ledger, check_apart
from drdv_fl.ledger.snapshot import Snapshot
from drdv_fl.report.folder import prepare_folder, publish, write_report
from drdv_fl.report.terminal import comparison, history, terminal_report
from drdv_fl.rewards.policy import RewardPolicy


def open_ledger(folder: Path, key: Path | None, out: Path) -> Ledger:
    """Open a ledger, and check before anything is recorded in it that the outputs can be written to `out`."""
    ledger = Ledger(folder, key)
    check_apart(ledger, out)
    prepare_folder(out)
    return ledger


def show_entry(ledger: Ledger, entry: int, out: Path) -> None:
    """Print the payouts of the entry with this number, write its outputs to `out`, and suggest the next commands."""
    snapshot = Snapshot.of(ledger.book(), entry)
    allocation = snapshot.draft.allocation
    quoted_ledger = shlex.quote(str(ledger.folder))
    console = plain_console()
    console.print(terminal_report(allocation, snapshot))

    try:
        written = publish(ledger, entry, out)
    except OSError as error:
        again = f"drdv-fl report {quoted_ledger} --entry {entry} --out DIR"
        raise InputError(f"Entry {entry} is recorded, but its outputs are not whole ({error}). Run: {again}") from None
    spreadsheet = "payments.csv" if snapshot.approval else "payouts.csv"
    console.print(f"Wrote {spreadsheet}, report.html and the statements to {written}", soft_wrap=True)

    held = [name for name, amount in allocation.held.items() if amount]
    if held:
        period = shlex.quote(allocation.period)
        party = shlex.quote(held[0]) if len(held) == 1 else "PARTY"
        command = f"drdv-fl correct {quoted_ledger} --period {period} --reason TEXT --out DIR"
        console.print(f"To settle what is held: {command} --release {party} (or --share {party})", soft_wrap=True)
    if not snapshot.approval:
        command = f"drdv-fl approve {quoted_ledger} --entry {entry} --by NAME --out DIR"
        console.print(f"To approve it: {command}", soft_wrap=True)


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
