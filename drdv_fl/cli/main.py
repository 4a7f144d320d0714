"""The commands and their options. Heavy imports wait until a command runs, so that --help is quick."""

import csv
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from drdv_fl.errors import InputError
from drdv_fl.limits import MIN_ROWS

ROUNDS = 10

# A traceback with local variables would print patients' rows.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


class Task(StrEnum):
    regression = "regression"
    classification = "classification"


class Method(StrEnum):
    deviation = "deviation"


class Basis(StrEnum):
    drge = "drge"
    deviation = "deviation"


def _list_option(text: str, metavar: str = "A,B,...") -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


Budget = Annotated[str, typer.Option(help="The amount to split, such as 500000.", metavar="AMOUNT")]
Currency = Annotated[str, typer.Option(help="An ISO 4217 code, such as EUR.", metavar="CODE")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same payouts.")]
BasisOption = Annotated[Basis, typer.Option(help="'deviation' is the paper's plain rule, which also pays for harm.")]
_OUT = typer.Option(help="The folder for payouts.csv and report.html.", metavar="DIR")


@app.callback()
def main() -> None:
    """Value each hospital's data in a Flower federation, and split a reward by it."""
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"  # read when Flower is imported
    os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks


@app.command()
def demo(
    out: Annotated[Path | None, _OUT] = None,
    budget: Budget = "500000",
    currency: Currency = "EUR",
    basis: BasisOption = Basis.drge,
    seed: Seed = 0,
) -> None:
    """Train, value and pay five simulated hospitals, one with shuffled labels. Runs offline."""
    with _clear_errors():
        from drdv_fl.cli.run import run_rehearsal
        from drdv_fl.rewards.policy import RewardPolicy
        from drdv_fl.simulation.demo import demo_consortium

        policy = RewardPolicy(budget, currency, basis.value)
        out = out or Path(f"drdv-demo-{datetime.now():%Y%m%d-%H%M%S}")
        run_rehearsal(demo_consortium(seed), policy, out, seed=seed, rounds=ROUNDS, min_rows=MIN_ROWS)


@app.command()
def simulate(
    table: Annotated[Path, typer.Argument(help="A CSV or TSV file, or one gzipped.", exists=True, dir_okay=False)],
    party: Annotated[str, typer.Option(help="The column that names the hospital.", metavar="COLUMN")],
    target: Annotated[str, typer.Option(help="The column to predict.", metavar="COLUMN")],
    budget: Budget,
    currency: Currency,
    out: Annotated[Path, _OUT],
    features: Annotated[list[str] | None, _list_option("The columns to learn from. By default, all others.")] = None,
    exclude: Annotated[list[str] | None, _list_option("Columns to leave out.")] = None,
    allow_leak: Annotated[
        list[str] | None, _list_option("Columns to keep though they nearly give the target away.")
    ] = None,
    task: Annotated[Task | None, typer.Option(help="Needed for an integer target with many values.")] = None,
    positive: Annotated[
        list[str] | None, _list_option("Predict whether the target is one of these.", "VALUE,...")
    ] = None,
    min_rows: Annotated[int, typer.Option(min=1, help="A smaller hospital is listed, not valued.")] = MIN_ROWS,
    method: Annotated[Method, typer.Option(help="How the data is valued.")] = Method.deviation,
    basis: BasisOption = Basis.drge,
    rounds: Annotated[int, typer.Option(min=1, help="Rounds of FedAvg. They do not change the payouts.")] = ROUNDS,
    seed: Seed = 0,
) -> None:
    """Train, value and pay the hospitals in your own table, as a rehearsal. Runs offline."""
    with _clear_errors():
        from drdv_fl.cli.run import run_rehearsal
        from drdv_fl.rewards.policy import RewardPolicy
        from drdv_fl.simulation.consortium import Roles, from_table
        from drdv_fl.simulation.table import read_table

        policy = RewardPolicy(budget, currency, basis.value)
        kind: Any = task.value if task else None
        roles = Roles(party, target, _items(features), _items(exclude), _items(allow_leak), kind, _items(positive))
        consortium = from_table(read_table(table, [party, target]), roles)
        run_rehearsal(consortium, policy, out, seed=seed, rounds=rounds, min_rows=min_rows)


def _items(options: list[str] | None) -> list[str]:
    """The items of a comma-separated option that may be repeated. An item with a comma goes in double quotes."""
    return [item.strip() for row in csv.reader(options or (), skipinitialspace=True) for item in row if item.strip()]


@contextmanager
def _clear_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
