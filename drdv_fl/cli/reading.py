"""From the table options of a command to the table."""

import csv
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from drdv_fl.definitions.limits import Task

if TYPE_CHECKING:
    from drdv_fl.tables.prepared import Prepared


def read_tables(
    paths: list[Path],
    *,
    party: str | None = None,
    patient: str | None = None,
    target: str | None,
    time: str | None,
    predictors: list[str] | None,
    exclude: list[str] | None,
    allow_leak: list[str] | None,
    task: Task | None,
    positive: list[str] | None,
    columns: list[str] | None,
    schema: Path | None = None,
    shared: bool = False,
) -> "Prepared":
    """Read the files by a command's options, as Typer passes them. `Roles` and `prepare` say what each means."""
    from drdv_fl.tables.prepared import Roles, prepare
    from drdv_fl.tables.schema import Schema

    roles = Roles(
        party=party,
        patient=patient,
        target=target,
        time=time,
        predictors=items(predictors),
        exclude=items(exclude),
        allow_leak=items(allow_leak),
        task=task,
        positive=items(positive),
        columns=items(columns),
        schema=Schema.load(schema) if schema else None,
    )
    return prepare(paths, roles, shared)


def items(options: list[str] | None) -> list[str]:
    """The items of a comma-separated option that may be repeated. An item with a comma goes in double quotes."""
    rows = csv.reader(options or (), skipinitialspace=True)
    stripped = (item.strip() for item in chain.from_iterable(rows))
    return [item for item in stripped if item]
