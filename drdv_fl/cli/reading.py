"""From the table options of a command to the table."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drdv_fl.tables.prepared import Prepared

LISTS = ("features", "exclude", "allow_leak", "positive", "columns")


def read_tables(given: dict[str, Any], shared: bool = False) -> "Prepared":
    """`given` holds a command's arguments by name."""
    from drdv_fl.tables.prepared import Roles, prepare
    from drdv_fl.tables.schema import Schema

    schema, lists = given.get("schema") and Schema.load(given["schema"]), {x: items(given[x]) for x in LISTS}
    roles = Roles(given.get("party"), given["target"], task=given["task"], schema=schema, **lists)
    return prepare(list(map(Path, given["tables"])), roles, shared)


def items(options: list[str] | None) -> list[str]:
    """The items of a comma-separated option that may be repeated. An item with a comma goes in double quotes."""
    return [item.strip() for row in csv.reader(options or (), skipinitialspace=True) for item in row if item.strip()]
