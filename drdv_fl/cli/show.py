"""Showing a ledger's entries in a terminal, and writing their outputs."""

import shlex
from collections.abc import Callable
from pathlib import Path

from drdv_fl.cli.progress import plain_console
from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.ledger import Ledger, check_apart
from drdv_fl.ledger.standing import Standing
from drdv_fl.report.folder import prepare_folder, publish, write_report
from drdv_fl.report.terminal import comparison, history, terminal_report
from drdv_fl.rewards.policy import RewardPolicy


def add_and_show(folder: Path, key: Path | None, out: Path, add: Callable[[Ledger], int]) -> None:
    ledger = Ledger(folder, key)
    check_apart(ledger, out)
    prepare_folder(out)
    show_entry(ledger, add(ledger), out)


def show_entry(ledger: Ledger, entry: int, out: Path) -> None:
    standing, console, place = Standing.of(ledger.book(), entry), plain_console(()), shlex.quote(str(ledger.folder))
    console.print(terminal_report(standing.draft.allocation, standing))
    try:
        written = publish(ledger, entry, out)
    except OSError as error:
        again = f"drdv-fl report {place} --entry {entry} --out DIR"
        raise InputError(f"Entry {entry} is recorded, but its outputs are not whole ({error}). Run: {again}") from None
    files = "payments.csv" if standing.approval else "payouts.csv"
    console.print(f"Wrote {files}, report.html and the statements to {written}", soft_wrap=True)
    allocation = standing.draft.allocation
    if held := [name for name, amount in allocation.held.items() if amount]:
        period = shlex.quote(allocation.period)
        party = shlex.quote(held[0]) if len(held) == 1 else "PARTY"
        command = f"drdv-fl correct {place} --period {period} --reason TEXT --out DIR"
        console.print(f"To settle what is held: {command} --release {party} (or --share {party})", soft_wrap=True)
    if not standing.approval:
        console.print(f"To approve it: drdv-fl approve {place} --entry {entry} --by NAME --out DIR", soft_wrap=True)


def show_what_if(folder: Path, policy: Path, entry: int | None, out: Path | None) -> None:
    ledger, console = Ledger(folder), plain_console(())
    allocation = ledger.what_if(RewardPolicy.load(policy), entry)
    console.print(comparison(ledger.allocation(entry), allocation))
    if out:
        console.print(f"Wrote the report to {write_report(allocation, out)}", soft_wrap=True)


def show_history(folder: Path) -> None:
    plain_console(()).print(history(Ledger(folder).written()))
