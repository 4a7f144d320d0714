"""The options that the commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from drdv_fl.cli.failure import clear_errors
from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import Task
from drdv_fl.methods.registry import MethodName


def list_option(text: str, metavar: str = "A,B,...") -> Any:
    """A comma-separated option with the help `text`. It may be repeated, and `reading.items` splits it."""
    return typer.Option(help=text, metavar=metavar, show_default=False)


def _refuse_features(given: str | None) -> None:
    with clear_errors():
        if given is not None:
            raise InputError(
                "To name the columns to learn from, use --predictors. --features is the size of the sketch, and only "
                "'drdv-fl summarise' takes it."
            )


BUDGET = typer.Option(help="The amount to split, such as 500000.", metavar="AMOUNT")
CURRENCY = typer.Option(help="An ISO 4217 code, such as EUR.", metavar="CODE")
Budget = Annotated[str, BUDGET]
Currency = Annotated[str, CURRENCY]
POLICY = typer.Option(help="A reward policy, as TOML.", metavar="FILE")
Key = Annotated[Path | None, typer.Option(help="The private key that signs the ledger.", metavar="FILE")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same payouts.")]
BASIS = typer.Option(help="What pay follows. 'deviation' is the paper's plain rule, which also pays for harm.")
OUT = typer.Option(help="A new folder for the report and the payouts.", metavar="DIR")

Period = Annotated[str, typer.Option(help="What is being paid for, such as 2027.", metavar="NAME")]
NewFile = Annotated[Path, typer.Option(help="A new file.", metavar="FILE")]
MethodOption = Annotated[MethodName, typer.Option(help="By a network's gradients, or by a random forest.")]

Tables = Annotated[
    list[Path], typer.Argument(help="CSV, TSV, .gz, Parquet or xlsx.", metavar="TABLE...", exists=True, dir_okay=False)
]
Columns = Annotated[list[str] | None, list_option("The names of the columns, for files without a header.")]
SchemaOption = Annotated[Path | None, typer.Option(help="A schema, in place of --target and the like.", metavar="FILE")]
PARTY = typer.Option(help="The column that names the hospital. Without it, each file is one.", metavar="COLUMN")
Patient = Annotated[
    str | None,
    typer.Option(help="The column of patient ids. By default, one with a name such as patient_id.", metavar="COLUMN"),
]
Target = Annotated[str | None, typer.Option(help="The column to predict.", metavar="COLUMN")]
Time = Annotated[
    str | None, typer.Option(help="For survival, the follow-up time. --target is then the event.", metavar="COLUMN")
]
Predictors = Annotated[list[str] | None, list_option("The columns to learn from. By default, all others.")]
# Many people call a table's columns features. They get the option's name, where Typer would say "No such option".
RefusedFeatures = Annotated[
    str | None, typer.Option("--features", hidden=True, is_eager=True, callback=_refuse_features)
]
Exclude = Annotated[list[str] | None, list_option("Columns to leave out.")]
AllowLeak = Annotated[list[str] | None, list_option("Columns to keep though they nearly give the target away.")]
TaskOption = Annotated[Task | None, typer.Option(help="Needed for an integer target with many values.")]
Positive = Annotated[list[str] | None, list_option("Predict whether the target is one of these.", "VALUE,...")]
MinRows = Annotated[int, typer.Option(min=1, help="A smaller hospital is listed, not valued.")]
LedgerOption = Annotated[
    Path | None,
    typer.Option(help="The ledger's folder, the same in every period. By default, beside --out.", metavar="DIR"),
]
