"""The commands that begin a consortium's ledger and keep it usable. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.accounts import Folder
from drdv_fl.cli.failure import clear_errors

RosterFile = Annotated[Path, typer.Option(help="The consortium's roster.", metavar="FILE")]

app = typer.Typer()


@app.command()
def start(folder: Folder, roster: RosterFile, key: opt.Key = None) -> None:
    """Begin the consortium's one ledger."""
    with clear_errors():
        from drdv_fl.ledger.ledger import Ledger

        Ledger(folder, key).start(roster)
        typer.echo(f"The ledger begins in {folder}. Name that folder in every run.")


@app.command()
def adopt(folder: Folder, roster: RosterFile, key: opt.Key = None) -> None:
    """Put a renewed roster in force without a run: its approvers, its payees, and its key for the ledger."""
    with clear_errors():
        from drdv_fl.ledger.ledger import Ledger

        number = Ledger(folder, key).adopt(roster)
        typer.echo(f"The roster is in force from entry {number} on.")


@app.command()
def restore(
    folder: Folder,
    source: Annotated[Path, typer.Option("--from", help="An output folder, or another copy.", metavar="DIR")],
) -> None:
    """Put back the entries that a ledger has lost."""
    with clear_errors():
        from drdv_fl.ledger.ledger import Ledger

        count = Ledger(folder).restore(source)
        typer.echo(f"Entries put back: {count}.")
