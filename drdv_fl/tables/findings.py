"""What looks wrong in one hospital's part of a table that can be read. Each finding says what to do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drdv_fl.definitions.limits import MIN_ROWS
from drdv_fl.tables.cells import FEW_VALUES, Column
from drdv_fl.tables.encodings import MAX_UNKNOWN, Categories, Encoding, Number
from drdv_fl.tables.leaks import find_leaks
from drdv_fl.tables.prepared import Prepared
from drdv_fl.tables.scales import is_wild, mean_and_spread

MISSING_CODES = (0, -1, -9, -99, -999, -9999, 99, 999, 9999, 99999)
CODE_GAP = 2  # such a number is a code if this many standard deviations separate it from all the others
FAR = 2.5  # the standard deviations between a hospital's median and the usual one that suggest another unit
UNIT_RATIO = 5  # so does this ratio between the spreads, if the medians differ by half of it
MISTYPED = 50  # a single number this many standard deviations from the usual ones is taken for a typing error
BEYOND_CHANCE = 100  # correlated columns make equal rows far likelier than independent ones would


@dataclass(frozen=True)
class Finding:
    """`advice` is one or two sentences that name the column."""

    party: str
    advice: str


@dataclass(frozen=True)
class _Level:
    """Where a column's numbers lie, and whose they are."""

    centre: float
    spread: float
    source: str


def findings(table: Prepared) -> list[Finding]:
    """Compare each party with the schema that was given or, if it was drafted, with the other parties."""
    parties = {name: rows for name, rows in table.parties.items() if len(rows)}
    found: list[Finding] = []
    for name, column in table.columns.items():
        encoding = table.schema.features[name]
        own = {party: replace(column, codes=column.codes[rows]) for party, rows in parties.items()}
        found += _about_column(own, encoding, table.drafted)

    for party, rows in parties.items():
        columns = [replace(column, codes=column.codes[rows]) for column in table.columns.values()]
        if table.patients is None or (table.patients.numbers[rows] < 0).all():
            found += [Finding(party, advice) for advice in _without_ids(table, columns, table.y[rows])]
        if len(rows) >= MIN_ROWS:
            suspects = [column for column in columns if column.name not in table.allowed_leaks]
            leaks = find_leaks(suspects, table.y[rows], table.schema.target.outputs)
            found += [Finding(party, _leak_advice(name, explained)) for name, explained in leaks.items()]
    return sorted(found, key=lambda finding: finding.party)


def _about_column(own: dict[str, Column], encoding: Encoding, drafted: bool) -> Iterator[Finding]:
    filled = {party: column for party, column in own.items() if (column.codes >= 0).any()}
    for party, column in own.items():
        if party not in filled:
            yield Finding(
                party, f"Column {column.name!r} is absent or empty, and counts as missing. Add it if you can."
            )
    if isinstance(encoding, Number):
        yield from _about_numbers(filled, None if drafted else _Level(encoding.mean, encoding.scale, "the schema"))
    else:
        yield from _about_categories(filled, None if drafted else encoding)


def _about_numbers(own: dict[str, Column], usual: _Level | None) -> Iterator[Finding]:
    """Without a `usual` level, it is that of the party whose median is the middle one."""
    levels = {}
    for party, column in own.items():
        numbers = column.values[np.sort(column.codes[column.codes >= 0])]
        if len(numbers) < MIN_ROWS:
            continue
        start = f"Column {column.name!r} has"
        code = _missing_code(numbers)
        if code is not None:
            rows = np.count_nonzero(numbers == code)
            yield Finding(party, f"{start} {code} in {rows:,} of its rows. If that means missing, empty those cells.")
            numbers = numbers[numbers != code]
        wild = is_wild(numbers)
        # A column with a long tail has many such numbers, and they are real.
        if wild.sum() == 1 and is_wild(numbers, MISTYPED).any():
            yield Finding(party, f"{start} {numbers[wild][0]:g}, far from all its other numbers. Correct that cell.")
        levels[party] = _Level(float(np.median(numbers)), mean_and_spread(numbers[~wild])[1], repr(party))

    if not levels:
        return
    usual = usual or sorted(levels.values(), key=lambda level: level.centre)[(len(levels) - 1) // 2]
    for party, level in levels.items():
        if _in_another_unit(level, usual):
            yield Finding(
                party,
                f"Column {own[party].name!r} is typically {level.centre:.3g}, against {usual.centre:.3g} in "
                f"{usual.source}. If the unit differs, convert it.",
            )


def _missing_code(numbers: NDArray[Any]) -> int | None:
    """The lowest or the highest of the sorted `numbers`, if it is a usual code for a gap and apart from the rest."""
    for end in (numbers[0], numbers[-1]):
        others = numbers[numbers != end]
        if end not in MISSING_CODES or np.count_nonzero(np.diff(others)) < FEW_VALUES:
            continue
        gap = np.abs(others - end).min()
        only_negative = end < 0 <= others[0] and len(numbers) - len(others) > 1
        if only_negative or gap > CODE_GAP * mean_and_spread(others)[1]:
            return int(end)
    return None


def _in_another_unit(level: _Level, usual: _Level) -> bool:
    if usual.spread and abs(level.centre - usual.centre) > FAR * usual.spread:
        return True
    smaller, larger = sorted([level, usual], key=lambda each: each.spread)
    return 0 < UNIT_RATIO * smaller.spread < larger.spread and 0 < UNIT_RATIO / 2 * smaller.centre < larger.centre


def _about_categories(own: dict[str, Column], agreed: Categories | None) -> Iterator[Finding]:
    """Without `agreed` categories, a party's are unknown if no other party has them."""
    if not own or (agreed is None and len(own) < 2):
        return
    column = next(iter(own.values()))
    names = np.array(column.names(), dtype=object)
    counts = {party: each.counts for party, each in own.items()}
    unknown = ~np.isin(names, agreed.categories) if agreed else sum(rows > 0 for rows in counts.values()) == 1
    expected = MAX_UNKNOWN if agreed is None or agreed.others else 0
    odd = {party: rows * unknown for party, rows in counts.items() if rows @ unknown > expected * rows.sum()}
    if agreed is None and len(odd) > max(2, len(own) / 2):  # most parties have their own, as with wards
        return
    lacking = "the schema does not list" if agreed else "no other hospital has"
    for party, rows in odd.items():
        yield Finding(
            party,
            f"Column {column.name!r} has values that {lacking} in {rows.sum():,} rows, such as "
            f"{names[rows.argmax()]!r:.40}. If the others spell them differently, do the same.",
        )


def _without_ids(table: Prepared, columns: list[Column], y: NDArray[Any]) -> Iterator[str]:
    """For a party that has no patient ids. `columns` and `y` hold only its rows."""
    if table.schema.patient:
        yield f"Column {table.schema.patient!r} is absent or empty, so each row counts as a patient. Add the ids."
    cells = pd.DataFrame(dict(enumerate([*y.reshape(len(y), -1).T, *(column.codes for column in columns)])))
    repeated = int(pd.util.hash_pandas_object(cells, index=False).duplicated().sum())
    if repeated:
        chance_of_a_match = np.prod([np.square(cells[each].value_counts(normalize=True)).sum() for each in cells])
        if repeated > BEYOND_CHANCE * chance_of_a_match * len(y) ** 2 / 2:
            yield (
                f"Rows that equal an earlier one in every column used: {repeated:,}. They may count once. If they are "
                "different patients, add a column of patient ids."
            )


def _leak_advice(name: str, explained: float) -> str:
    return (
        f"Column {name!r} alone explains {explained:.0%} of the outcome. If it is known only afterwards, leave it out "
        "at every hospital."
    )
