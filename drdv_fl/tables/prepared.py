"""Files and a user's choice of columns as arrays, with a note on every choice that was made."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MIN_CLASS_ROWS, Task, check_party_count, checked_name
from drdv_fl.definitions.spelling import find_column, folded
from drdv_fl.tables.cells import MISSING, Column, missing, read_column
from drdv_fl.tables.columns import choose_features
from drdv_fl.tables.formats import Header
from drdv_fl.tables.leaks import refuse_leaks
from drdv_fl.tables.schema import Number, Schema, with_target
from drdv_fl.tables.sheet import Cells, Sheet, file_parties, read_sheet
from drdv_fl.tables.target import choose_target


@dataclass(frozen=True)
class Roles:
    """Which column is what, as the user typed it. Without a party column, each file is a hospital."""

    party: str | None
    target: str | None
    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    allow_leak: Sequence[str] = ()
    task: Task | None = None
    positive: Sequence[str] = ()
    columns: Sequence[str] = ()  # of files without a header
    schema: Schema | None = None  # in place of the target, the features and what follows them


@dataclass(frozen=True)
class Prepared:
    """`sheet` holds the rows that are used, in the order of the arrays."""

    sheet: Sheet
    schema: Schema
    columns: dict[str, Column]
    y: NDArray[Any]
    parties: dict[str, NDArray[np.intp]]  # each one's rows
    notes: list[str]


def prepare(paths: Sequence[Path], roles: Roles, shared: bool = False) -> Prepared:
    """Without a schema, one is drafted from all the rows. If it is to be `shared`, it gives little of them away."""
    schema, party = roles.schema, roles.party
    if schema and any((roles.target, roles.features, roles.exclude, roles.task, roles.positive)):
        raise InputError("A schema sets the target and the features, so it cannot go with options for those.")
    if (target := schema.target.name if schema else roles.target) is None:
        raise InputError("Name the column to predict with --target.")
    check_party_count(len(paths))
    sheet = read_sheet(paths, Header([party, target] if party else [target], roles.columns))
    if party:
        cells = sheet.cells(party)
        party, names = cells.name, _party_names(cells)
        sheet = sheet.without(missing(cells), f"{party!r} is missing")
    sheet = with_target(sheet, target := find_column(target, sheet.columns))
    if len(sheet) < 2:
        raise InputError(f"No row has both {party!r} and {target!r}." if party else f"No row has {target!r}.")

    if party:
        cells = sheet.cells(party)
        owners = np.array([names.get(folded(text)) for text in cells.texts])
        parties = _rows_by_name(sorted(names.values()), owners, cells.codes)
    else:
        files = [checked_name(name) for name in file_parties(list(sheet.tables))] if paths[1:] else ["all"]
        parties = _rows_by_name(sorted(files), np.array(files), sheet.index.codes[0])
    if schema:
        if party and folded(party) in map(folded, [target, *schema.features]):
            raise InputError(f"The party column {party!r} cannot be in the schema too.")
        y, notes = schema.target.labels(sheet.cells(target)), [f"Prepared by the schema {schema.fingerprint}."]
        return Prepared(sheet, schema, schema.columns(sheet), y, parties, sheet.notes() + notes)
    schema, columns, y, notes = _drafted(sheet, party, target, roles, shared)
    return Prepared(sheet, schema, columns, y, parties, sheet.notes() + notes)


def _drafted(
    sheet: Sheet, party: str | None, target: str, roles: Roles, shared: bool
) -> tuple[Schema, dict[str, Column], NDArray[Any], list[str]]:
    named, excluded, allowed = (
        {find_column(name, sheet.columns) for name in names}
        for names in (roles.features, roles.exclude, roles.allow_leak)
    )
    if party == target or {party, target} & named:
        raise InputError(f"The party column {party!r}, the target {target!r} and the features must all differ.")
    goal, note = choose_target(read_column(cells := sheet.cells(target)), roles.task, roles.positive)
    candidates = sorted((named or set(sheet.columns)) - excluded - {party, target}, key=folded)
    found, notes = choose_features(sheet, candidates, bool(named), MIN_CLASS_ROWS if shared else 1)
    columns, y = {name: column for name, (column, _) in found.items()}, goal.labels(cells)
    refuse_leaks((column for name, column in columns.items() if name not in allowed), y, goal.outputs)
    features = {name: _rounded(x) if shared and isinstance(x, Number) else x for name, (_, x) in found.items()}
    return Schema(target=goal, features=features), columns, y, [note, *notes]


def _rounded(number: Number) -> Number:
    """To two digits of the scale. Another party's table may have gaps where this one has none."""
    digits = 1 - math.floor(math.log10(number.scale))
    return Number(mean=round(number.mean, digits), scale=round(number.scale, digits), gaps=True)


def _party_names(cells: Cells) -> dict[str, str]:
    """From each hospital's folded name to its commonest spelling."""
    counts, names = np.bincount(cells.codes, minlength=len(cells.texts)), dict[str, str]()
    try:
        check_party_count(len(set(map(folded, cells.texts)) - MISSING))
        for _, text in sorted(zip(-counts, cells.texts, strict=True)):
            if (key := folded(text)) == "na":
                raise InputError("It holds 'NA', which may be a hospital or a gap. Rename or empty it.")
            if key not in MISSING:
                names.setdefault(key, checked_name(" ".join(text.split())))
    except InputError as error:
        raise InputError(f"Column {cells.name!r} cannot name the parties. {error}") from None
    return names


def _rows_by_name(names: list[str], owners: NDArray[Any], codes: NDArray[Any]) -> dict[str, NDArray[np.intp]]:
    """Row r belongs to `owners[codes[r]]`."""
    positions = np.searchsorted(np.array(names), owners)[codes]
    ends = np.bincount(positions, minlength=len(names)).cumsum()
    return dict(zip(names, np.split(positions.argsort(kind="stable"), ends[:-1]), strict=True))
