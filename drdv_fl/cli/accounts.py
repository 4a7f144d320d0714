"""The commands that read a ledger or add to it. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.assignments import by_name
from drdv_fl.cli.failure import clear_errors

Folder = Annotated[Path, typer.Argument(help="The ledger's folder.", metavar="LEDGER")]
Out = Annotated[Path, opt.OUT]
Reason = Annotated[str, typer.Option(help="Why. It is recorded and shown in the report.", metavar="TEXT")]
DraftNumber = Annotated[int, typer.Option(help="The draft's number, as its report gives it.", metavar="N")]

_BANK = "The file of payments"
Payments = Annotated[
    bool, typer.Option(help="Write the file of payments, or leave them to Ledger.pay.", rich_help_panel=_BANK)
]
PayerName = Annotated[
    str | None, typer.Option(help="Write pain.001 in place of CSV: who pays.", metavar="NAME", rich_help_panel=_BANK)
]
Iban = Annotated[str | None, typer.Option("--iban", help="The payer's account.", metavar="IBAN", rich_help_panel=_BANK)]
Bic = Annotated[str | None, typer.Option("--bic", help="The payer's bank.", metavar="BIC", rich_help_panel=_BANK)]
Date = Annotated[
    str | None, typer.Option(help="When to pay. By default, today.", metavar="YYYY-MM-DD", rich_help_panel=_BANK)
]

NOT_CHECKED = 3  # the exit status of a verification that found no fault, but is incomplete

app = typer.Typer()


@app.command()
def verify(
    path: Annotated[Path, typer.Argument(help="An output folder, a ledger's folder or a receipt.", metavar="DIR")],
    roster: Annotated[Path | None, typer.Option(help="Your own copy of the roster.", metavar="FILE")] = None,
    key: Annotated[Path | None, typer.Option(help="The ledger's public key.", metavar="FILE")] = None,
    audit: Annotated[Path | None, typer.Option(help="The folder of summaries.", metavar="DIR")] = None,
    receipt: Annotated[list[Path] | None, typer.Option(help="A receipt that you kept.", metavar="FILE")] = None,
) -> None:
    """Check signatures, chain and amounts, offline. With --audit, compute the shares again too.

    Bring the roster, the key or a receipt by another route than DIR. The exit status is 0 if all holds, 1 at a fault,
    and 3 if something could not be checked.
    """
    with clear_errors():
        from drdv_fl.audit import verify as audit_trail

        verdict = audit_trail.verify(path, roster=roster, key=key, audit=audit, receipts=receipt or ())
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
def sign(
    folder: Annotated[Path, typer.Argument(help="A draft's output folder.", metavar="DIR")],
    roster: Annotated[Path, typer.Option(help="Your own copy of the roster.", metavar="FILE")],
    key: Annotated[Path, typer.Option(help="Your private key. You must be an approver.", metavar="FILE")],
    out: opt.NewFile,
) -> None:
    """Check a draft's outputs, and write your signature of it for 'approve --signer'."""
    with clear_errors():
        from drdv_fl.cli.show import show_signing

        show_signing(folder, roster, key, out)


@app.command()
def approve(
    folder: Folder,
    entry: DraftNumber,
    out: Out,
    signer: Annotated[
        list[Path] | None, typer.Option(help="An approver's private key, or its file from 'sign'.", metavar="FILE")
    ] = None,
    by: Annotated[str, typer.Option(help="The person who approves a rehearsal.", metavar="NAME")] = "",
    reason: Reason = "",
    key: opt.Key = None,
    payments: Payments = True,
    payer: PayerName = None,
    iban: Iban = None,
    bic: Bic = None,
    date: Date = None,
) -> None:
    """Approve a draft, and write its payments, journal, final report and receipts. It moves no money."""
    with clear_errors():
        from drdv_fl.cli.bank import check_transfer, payer_of
        from drdv_fl.cli.show import ledger_and_outputs, show_entry

        account = payer_of(payer, iban, bic, date, payments=payments)
        with ledger_and_outputs(folder, key, out) as ledger:
            if account:
                check_transfer(ledger, entry, reason)
            approval = ledger.approve(entry, by=by, signers=signer or (), reason=reason)
            show_entry(ledger, approval, out, payments=payments, payer=account)


@app.command()
def correct(
    folder: Folder,
    period: Annotated[str, typer.Option(help="The period to correct.", metavar="NAME")],
    reason: Reason,
    out: Out,
    amount: Annotated[list[str] | None, typer.Option(help="A party's new amount.", metavar="PARTY=AMOUNT")] = None,
    release: Annotated[list[str] | None, typer.Option(help="Pay a party what is held.", metavar="PARTY")] = None,
    share: Annotated[list[str] | None, typer.Option(help="Give the others what is held.", metavar="PARTY")] = None,
    returned: Annotated[
        list[str] | None, typer.Option(help="What an overpaid party paid back.", metavar="PARTY=AMOUNT")
    ] = None,
    key: opt.Key = None,
) -> None:
    """Draft a change to a period's amounts, or a return. Once approved, it pays only the difference."""
    with clear_errors():
        from drdv_fl.cli.show import ledger_and_outputs, show_entry

        amounts = by_name(amount, "--amount", "PARTY=AMOUNT")
        returns = by_name(returned, "--returned", "PARTY=AMOUNT")
        with ledger_and_outputs(folder, key, out) as ledger:
            draft = ledger.correct(
                period, reason=reason, amounts=amounts, release=release or (), share=share or (), returned=returns
            )
            show_entry(ledger, draft, out)


@app.command()
def discard(
    folder: Folder,
    entry: DraftNumber,
    reason: Annotated[str, typer.Option(help="Why. It is recorded.", metavar="TEXT")] = "",
    key: opt.Key = None,
) -> None:
    """Withdraw a draft that awaits approval."""
    with clear_errors():
        from drdv_fl.ledger.ledger import Ledger

        number = Ledger(folder, key).discard(entry, reason=reason)
        typer.echo(f"Entry {number} records that entry {entry} is discarded.")


@app.command()
def report(
    folder: Folder,
    entry: Annotated[int, typer.Option(help="A draft or an approval.", metavar="N")],
    out: Out,
    key: opt.Key = None,
    payments: Payments = True,
    again: Annotated[
        bool, typer.Option("--again", help="Repeat the payments of a file that was not paid.", rich_help_panel=_BANK)
    ] = False,
    payer: PayerName = None,
    iban: Iban = None,
    bic: Bic = None,
    date: Date = None,
) -> None:
    """Write an entry's outputs again, into a new folder, with the payments that have not gone out."""
    with clear_errors():
        from drdv_fl.cli.bank import payer_of
        from drdv_fl.cli.show import ledger_and_outputs, show_entry

        account = payer_of(payer, iban, bic, date, payments=payments)
        with ledger_and_outputs(folder, key, out) as ledger:
            show_entry(ledger, entry, out, payments=payments, payer=account, again=again)


@app.command()
def journal(folder: Folder, out: opt.NewFile) -> None:
    """Write all approvals as one double-entry journal, in CSV."""
    with clear_errors():
        from drdv_fl.cli.show import write_journal

        write_journal(folder, out)
        typer.echo(f"Wrote {out}.")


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
