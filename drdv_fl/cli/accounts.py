"""The commands that read a ledger or add to it. Heavy imports wait until one runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.failure import clear_errors
from drdv_fl.definitions.errors import InputError

Folder = Annotated[Path, typer.Argument(help="The ledger's folder.", metavar="LEDGER", exists=True, file_okay=False)]
Out = Annotated[Path, opt.OUT]
Reason = Annotated[str, typer.Option(help="Why. It is recorded and shown in the report.", metavar="TEXT")]

NOT_CHECKED = 3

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
        for line in [
            "No fault was found, but not all could be checked." if verdict.unchecked else "Verified.",
            *(f"  {text}" for text in verdict.checked),
            *(f"Not checked: {text}" for text in verdict.unchecked),
            *(f"Note: {text}" for text in verdict.cautions),
        ]:
            typer.echo(line)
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
        from drdv_fl.cli.show import add_and_show

        add_and_show(folder, key, out, lambda ledger: ledger.approve(entry, by=by, reason=reason))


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
        from drdv_fl.cli.show import add_and_show

        amounts = {name.strip(): value for name, _, value in (text.rpartition("=") for text in amount or ())}
        if "" in amounts or len(amounts) < len(amount or ()):
            raise InputError("Each --amount must be PARTY=AMOUNT, once for a party.")
        decisions = {"release": release or (), "share": share or ()}
        add_and_show(folder, key, out, lambda x: x.correct(period, reason=reason, amounts=amounts, **decisions))


@app.command()
def report(
    folder: Folder,
    entry: Annotated[int, typer.Option(help="A draft or an approval.", metavar="N")],
    out: Out,
    key: opt.Key = None,
) -> None:
    """Write an entry's outputs again, into a new folder."""
    with clear_errors():
        from drdv_fl.cli.show import add_and_show

        add_and_show(folder, key, out, lambda _: entry)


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
