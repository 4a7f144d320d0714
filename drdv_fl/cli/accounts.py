"""The commands that read a ledger or add to it. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.failure import clear_errors
from drdv_fl.definitions.errors import InputError

Folder = Annotated[Path, typer.Argument(help="The ledger's folder.", metavar="LEDGER", exists=True, file_okay=False)]
Out = Annotated[Path, opt.OUT]
Reason = Annotated[str, typer.Option(help="Why. It is recorded and shown in the report.", metavar="TEXT")]

NOT_CHECKED = 3  # the exit status of a verification that found no fault, but is incomplete

app = typer.Typer()


@app.command()
def verify(
    path: Annotated[Path, typer.Argument(help="An output folder, a ledger's folder or a receipt.", metavar="DIR")],
    key: Annotated[Path | None, typer.Option(help="The ledger's public key.", metavar="FILE")] = None,
    audit: Annotated[Path | None, typer.Option(help="The folder of summaries.", metavar="DIR", exists=True)] = None,
    receipt: Annotated[list[Path] | None, typer.Option(help="A receipt to check too.", metavar="FILE")] = None,
) -> None:
    """Check signatures, chain and amounts, offline. With --audit, compute the shares again too.

    The exit status is 0 if all holds, 1 at a fault, and 3 if something could not be checked.
    """
    with clear_errors():
        from drdv_fl.audit import verify as audit_trail

        verdict = audit_trail.verify(path, key=key, audit=audit, receipts=receipt or ())
        typer.echo("No fault was found, but not all could be checked." if verdict.unchecked else "Verified.")
        for text in verdict.checked:
            typer.echo(f"  {text}")
        for text in verdict.unchecked:
            typer.echo(f"Not checked: {text}")
        for text in verdict.cautions:
            typer.echo(f"Note: {text}")
    if verdict.unchecked:
        raise typer.Exit(NOT_CHECKED)


@app.command()
def approve(
    folder: Folder,
    entry: Annotated[int, typer.Option(help="The draft's number, as its report gives it.", metavar="N")],
    by: Annotated[str, typer.Option(help="The person who approves.", metavar="NAME")],
    out: Out,
    reason: Reason = "",
    key: opt.Key = None,
) -> None:
    """Approve a draft, and write its payments.csv, final report and receipts. It moves no money."""
    with clear_errors():
        from drdv_fl.cli.show import open_ledger, show_entry

        ledger = open_ledger(folder, key, out)
        approval = ledger.approve(entry, by=by, reason=reason)
        show_entry(ledger, approval, out)


@app.command()
def correct(
    folder: Folder,
    period: Annotated[str, typer.Option(help="The period to correct.", metavar="NAME")],
    reason: Reason,
    out: Out,
    amount: Annotated[list[str] | None, typer.Option(help="A party's new amount.", metavar="PARTY=AMOUNT")] = None,
    release: Annotated[list[str] | None, typer.Option(help="Pay a party what is held.", metavar="PARTY")] = None,
    share: Annotated[list[str] | None, typer.Option(help="Give the others what is held.", metavar="PARTY")] = None,
    key: opt.Key = None,
) -> None:
    """Draft a change to a period's amounts. Once approved, it pays only the difference."""
    with clear_errors():
        from drdv_fl.cli.show import open_ledger, show_entry

        amounts = _amounts_by_party(amount or [])
        ledger = open_ledger(folder, key, out)
        draft = ledger.correct(period, reason=reason, amounts=amounts, release=release or (), share=share or ())
        show_entry(ledger, draft, out)


@app.command()
def report(
    folder: Folder,
    entry: Annotated[int, typer.Option(help="A draft or an approval.", metavar="N")],
    out: Out,
    key: opt.Key = None,
) -> None:
    """Write an entry's outputs again, into a new folder."""
    with clear_errors():
        from drdv_fl.cli.show import open_ledger, show_entry

        ledger = open_ledger(folder, key, out)
        show_entry(ledger, entry, out)


@app.command()
def what_if(
    folder: Folder,
    policy: Annotated[Path, opt.POLICY],
    entry: Annotated[int | None, typer.Option(help="By default, the latest draft.", metavar="N")] = None,
    out: Annotated[Path | None, opt.OUT] = None,
) -> None:
    """Try another policy on a recorded valuation. Nothing is recorded, and no party is asked."""
    with clear_errors():
        from drdv_fl.cli.show import show_what_if

        show_what_if(folder, policy, entry, out)


@app.command()
def history(folder: Folder) -> None:
    """List a ledger's entries and each party's balance."""
    with clear_errors():
        from drdv_fl.cli.show import show_history

        show_history(folder)


def _amounts_by_party(options: list[str]) -> dict[str, str]:
    """Split each PARTY=AMOUNT at its last equals sign, since a party's name may hold one."""
    amounts: dict[str, str] = {}
    for option in options:
        name, _, amount = option.rpartition("=")
        party = name.strip()
        if not party or party in amounts:
            raise InputError("Each --amount must be PARTY=AMOUNT, once for a party.")
        amounts[party] = amount
    return amounts
