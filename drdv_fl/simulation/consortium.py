"""One table as a consortium: each hospital's rows as arrays, and a note on every choice that was made."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drdv_fl.errors import InputError
from drdv_fl.limits import MIN_CLASS_ROWS, check_party_count, checked_name
from drdv_fl.simulation.cells import MAX_CATEGORIES, MISSING, Column, read_column
from drdv_fl.simulation.encoding import encode, reason_to_skip
from drdv_fl.simulation.table import find_column, folded, is_one_of
from drdv_fl.simulation.target import read_target, refuse_leaks
from drdv_fl.summary.labels import Task

MAX_VALUES = 500_000_000
TOTALS = frozenset({"total", "totals", "grand total", "sum"})


@dataclass(frozen=True)
class Consortium:
    parties: dict[str, tuple[NDArray[np.float32], NDArray[Any]]]
    classes: int | None
    notes: list[str]


@dataclass(frozen=True)
class Roles:
    """Which column is what, as the user typed it. Without a party column, the table is one hospital."""

    party: str | None
    target: str
    features: Sequence[str] = ()
    exclude: Sequence[str] = ()
    allow_leak: Sequence[str] = ()
    task: Task | None = None
    positive: Sequence[str] = ()


def from_table(table: pd.DataFrame, roles: Roles) -> Consortium:
    """Split a table of text cells by hospital. Columns are scaled and encoded over the whole table."""
    party = None if roles.party is None else find_column(roles.party, table.columns)
    target = find_column(roles.target, table.columns)
    named, excluded, allowed = (
        {find_column(name, table.columns) for name in names}
        for names in (roles.features, roles.exclude, roles.allow_leak)
    )
    if party == target or {party, target} & named:
        raise InputError(f"The party column {party!r}, the target {target!r} and the features must all differ.")

    sites = pd.Series("all", index=table.index) if party is None else _sites(table[party])
    known = sites.notna() & ~is_one_of(table[target], MISSING)
    notes = [f"{known.sum():,} rows used."]
    for count, column in ((sites.isna().sum(), party), ((sites.notna() & ~known).sum(), target)):
        if count:
            notes.append(f"{count:,} rows dropped, since {column!r} is missing.")
    if not known.any():
        raise InputError(f"No row has both {party!r} and {target!r}." if party else f"No row has {target!r}.")

    labels = read_target(read_column(table[target][known]), roles.task, roles.positive)
    # Sorted, so that the order of the columns in the file changes nothing.
    candidates = sorted((named or set(table.columns)) - excluded - {party, target}, key=folded)
    columns, column_notes = _features([table[name][known] for name in candidates], chosen=bool(named))
    refuse_leaks([column for column in columns if column.name not in allowed], labels)

    X = np.hstack([encode(column) for column in columns])
    positions = sites[known].groupby(sites[known]).indices
    rows = {name: positions.get(name, np.zeros(0, dtype=int)) for name in sorted(sites.dropna().unique())}
    parties = {name: (X[index], labels.labels[index]) for name, index in rows.items()}
    notes += [labels.note, *column_notes]
    if labels.classes:
        counts = np.concatenate([np.bincount(y) for _, y in parties.values()])
        if withheld := counts[counts < MIN_CLASS_ROWS].sum():
            notes.append(
                f"{withheld:,} rows are not valued: their class has under {MIN_CLASS_ROWS} rows at their party."
            )
    return Consortium(parties, labels.classes, notes)


def _sites(cells: "pd.Series[str]") -> "pd.Series[str]":
    """Each row's hospital, in its commonest spelling; NaN where it is missing or the row is a total."""
    spellings: dict[str, str] = {}
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    for text in map(str, counts.index):
        spellings.setdefault(folded(text), " ".join(text.split()))
    if "na" in spellings:
        raise InputError(f"Column {cells.name!r} holds 'NA', which may be a hospital or a gap. Rename or empty it.")
    footers = {folded(str(text)) for text in counts.index[counts == 1]} & TOTALS
    names = {key: name for key, name in spellings.items() if key not in MISSING | footers}
    try:
        check_party_count(len(names))
        for name in names.values():
            checked_name(name)
    except InputError as error:
        raise InputError(f"Column {cells.name!r} cannot name the parties. {error}") from None
    return cells.map({text: names.get(folded(text)) for text in map(str, counts.index)})


def _features(candidates: list["pd.Series[str]"], chosen: bool) -> tuple[list[Column], list[str]]:
    """The usable columns, and notes on how each is used. Every problem is reported at once."""
    columns, problems, uses = [], [], defaultdict(list)
    for cells in candidates:
        try:
            column = read_column(cells)
        except InputError as error:
            problems.append(str(error))
            continue
        if reason := reason_to_skip(column, chosen):
            uses[f"Left out, as {reason}"].append(column.name)
            continue
        columns.append(column)
        many = f", the {MAX_CATEGORIES} commonest of each" if len(column.values) > MAX_CATEGORIES else ""
        uses["Used as numbers" if column.is_numeric else f"Used as categories{many}"].append(column.name)
    notes = [f"{use}: {', '.join(map(repr, names))}." for use, names in sorted(uses.items(), reverse=True)]
    if problems or not columns:
        raise InputError("\n".join(problems or ["No column is left to use as a feature.", *notes]))
    width = sum(2 if column.is_numeric else min(len(column.values), MAX_CATEGORIES) for column in columns)
    if width * len(columns[0].codes) > MAX_VALUES:
        raise InputError(f"Once encoded, the table would pass {MAX_VALUES:,} values. Choose fewer --features.")
    return columns, notes
