"""The `drdv-fl` program: its groups of commands, and what holds for all of them.

A command imports torch, pandas, scikit-learn or Flower only when it runs, so that --help is quick.
"""

import io
import os
import sys
from typing import Annotated

import typer

from drdv_fl.cli import accounts, members, offline, rehearsals, starting, tables, upkeep

# A traceback with local variables would print patients' rows.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(rehearsals.app)
app.add_typer(tables.app)
app.add_typer(starting.app)
app.add_typer(members.app)
app.add_typer(offline.app)
app.add_typer(accounts.app)
app.add_typer(upkeep.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"drdv-fl {version('drdv-fl')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Value each hospital's data in a Flower federation, and split a reward by it."""
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"  # read when Flower is imported
    os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
