"""The commands with which a hospital looks at its own table. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.failure import clear_errors
from drdv_fl.cli.reading import items, read_tables

app = typer.Typer()


@app.command()
def value(
    tables: opt.Tables,
    target: opt.Target = None,
    time: opt.Time = None,
    out: opt.NewFile = Path("values.csv"),
    method: opt.MethodOption = "deviation",
    predictors: opt.Predictors = None,
    _features: opt.RefusedFeatures = None,
    exclude: opt.Exclude = None,
    allow_leak: opt.AllowLeak = None,
    task: opt.TaskOption = None,
    positive: opt.Positive = None,
    columns: opt.Columns = None,
    schema: opt.SchemaOption = None,
    seed: opt.Seed = 0,
) -> None:
    """Write each row's value, so that a hospital can inspect its own data. Nothing leaves the machine."""
    with clear_errors():
        from drdv_fl.storage.files import check_new

        check_new(out)
        table = read_tables(
            tables,
            target=target,
            time=time,
            predictors=predictors,
            exclude=exclude,
            allow_leak=allow_leak,
            task=task,
            positive=positive,
            columns=columns,
            schema=schema,
        )
        from drdv_fl.cli.values import write_values

        write_values(table, method, seed, out)


@app.command()
def schema(
    tables: opt.Tables,
    target: opt.Target = None,
    time: opt.Time = None,
    out: opt.NewFile = Path("schema.toml"),
    party: Annotated[str | None, opt.PARTY] = None,
    patient: opt.Patient = None,
    predictors: opt.Predictors = None,
    _features: opt.RefusedFeatures = None,
    exclude: opt.Exclude = None,
    allow_leak: opt.AllowLeak = None,
    task: opt.TaskOption = None,
    positive: opt.Positive = None,
    columns: opt.Columns = None,
) -> None:
    """Draft, from one table, a schema by which every hospital prepares its own in the same way."""
    with clear_errors():
        from drdv_fl.cli.progress import plain_console
        from drdv_fl.storage.files import check_new

        check_new(out)
        table = read_tables(
            tables,
            party=party,
            patient=patient,
            target=target,
            time=time,
            predictors=predictors,
            exclude=exclude,
            allow_leak=allow_leak,
            task=task,
            positive=positive,
            columns=columns,
            shared=True,
        )
        table.schema.save(out)
        advice = f"Wrote {out}. It holds rounded means and the names of common categories: read it before you share it."
        plain_console([*table.notes, advice])


@app.command()
def check(
    tables: opt.Tables,
    schema: Annotated[Path, typer.Option(help="The consortium's schema.", metavar="FILE")],
    party: Annotated[str | None, opt.PARTY] = None,
    patient: opt.Patient = None,
    allow_leak: opt.AllowLeak = None,
    columns: opt.Columns = None,
) -> None:
    """Test a hospital's table against the shared schema, and exit with 1 on any finding. Nothing leaves the machine."""
    with clear_errors():
        from drdv_fl.cli.progress import only_errors, plain_console
        from drdv_fl.tables.findings import findings
        from drdv_fl.tables.prepared import Roles, prepare
        from drdv_fl.tables.schema import Schema

        agreed = Schema.load(schema)
        roles = Roles(party, None, patient, allow_leak=items(allow_leak), columns=items(columns), schema=agreed)
        with only_errors("drdv_fl"):  # each warning is a finding too
            table = prepare(tables, roles)
        found = findings(table)
        several = len(table.parties) > 1
        lines = [f"At {finding.party!r}: {finding.advice}" if several else finding.advice for finding in found]
        plain_console([*table.notes, *(lines or ["Nothing looks wrong."])])
    raise typer.Exit(1 if found else 0)
