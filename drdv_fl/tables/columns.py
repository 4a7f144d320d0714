"""Which columns are features, and of what kind."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from drdv_fl.definitions.errors import InputError
from drdv_fl.tables.cells import Column, read_column
from drdv_fl.tables.schema import MAX_CATEGORIES, Categories, Feature, Number
from drdv_fl.tables.sheet import Sheet

COMMON_CATEGORIES = 32
FREE_TEXT_WORDS = 5
LONG_NUMBER = 10**6

_IDENTIFIER_NAME = re.compile(r"(^|[\W_])(id|nbr|mrn|index|uuid|zip|postcode)$|(?-i:[a-z]I[dD]$)", re.IGNORECASE)
_DATE_NAME = re.compile(r"(^|[\W_])(date|datum|datetime|time[\W_]?stamp|dob)($|[\W_])|(?-i:[a-z]Date$)", re.IGNORECASE)
_DATE = re.compile(
    r"([0-9]{1,4}[./-] ?([0-9]{1,2}|[^\W\d]{3,9})[./-] ?[0-9]{1,4}"  # 2027-01-02, 2.1.27, 02-Jan-2027
    r"|(19|20)[0-9]{2}[-/][01][0-9]"
    r"|([0-9]{1,2}\.? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ./-]+([0-9]{1,2},? )?[0-9]{2,4}"
    r"|(19|20)[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]"
    r")([ t][0-9:. ]+.{0,7})?|[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?"
)


def choose_features(
    sheet: Sheet, names: Iterable[str], chosen: bool, least_rows: int
) -> tuple[dict[str, tuple[Column, Feature]], list[str]]:
    """The usable columns with their encodings, and notes on how each is used. Every problem is reported at once.

    A category gets an indicator only if it has `least_rows`.
    """
    features: dict[str, tuple[Column, Feature]] = {}
    problems, uses = [], defaultdict(list)
    for name in names:
        try:
            column = read_column(sheet.cells(name))
        except InputError as error:
            problems.append(str(error))
            continue
        if reason := _reason_to_skip(column, chosen):
            uses[f"Left out, as {reason}"].append(name)
        elif column.is_numeric and (chosen or not _IDENTIFIER_NAME.search(name)):
            features[name] = column, _number(column)
            uses["Used as numbers"].append(name)
        elif len(column.values) > MAX_CATEGORIES:
            problems.append(f"Column {name!r} has {len(column.values):,} categories; the limit is {MAX_CATEGORIES:,}.")
        elif (common := _categories(column, least_rows)).categories:
            features[name] = column, common
            many = f", the {COMMON_CATEGORIES} commonest of each" * (len(column.values) > COMMON_CATEGORIES)
            uses[f"Used as categories{many}"].append(name)
        else:
            uses[f"Left out, as no value has {least_rows} rows"].append(name)
    notes = [f"{use}: {', '.join(map(repr, names))}." for use, names in sorted(uses.items(), reverse=True)]
    if problems or not features:
        raise InputError("\n".join(problems or ["No column is left to use as a feature.", *notes]))
    return features, notes


def _reason_to_skip(column: Column, chosen: bool) -> str | None:
    """Why a column is no use as a feature, if it is not. One that the user has `chosen` need only vary."""
    distinct, filled = len(column.values), int(column.counts.sum())
    if distinct + (filled < len(column.codes)) < 2:
        return "the same in every row"
    if chosen:
        return None
    sample = Column(column.name, column.values[:: 1 + distinct // 200], column.codes).names()
    dated = not column.is_numeric and "date" in column.name.lower() and distinct > COMMON_CATEGORIES
    if dated or _DATE_NAME.search(column.name) or sum(bool(_DATE.fullmatch(x)) for x in sample) > 0.8 * len(sample):
        return "dates or times"
    if distinct <= COMMON_CATEGORIES:
        return "identifiers or free text" if not column.is_numeric and distinct == filled > 10 else None
    if _IDENTIFIER_NAME.search(column.name) and (column.is_whole or not column.is_numeric):
        return "identifiers"
    if not column.is_numeric:
        wordy = np.mean([len(text.split()) for text in sample]) > FREE_TEXT_WORDS
        return "identifiers or free text" if wordy or distinct > min(MAX_CATEGORIES, filled / 2) else None
    low, high = column.values[[0, -1]]
    serial = high - low < 2 * filled or (np.diff(column.codes) > 0).all() or LONG_NUMBER <= low > high / 10
    return "identifiers" if column.is_whole and distinct == filled and serial else None


def _number(column: Column) -> Number:
    unit = np.abs(column.values).max(initial=0) or 1  # so that squaring cannot overflow
    scaled, counts = column.values / unit, column.counts
    mean = np.average(scaled, weights=counts)
    spread = np.sqrt(np.average((scaled - mean) ** 2, weights=counts))
    return Number(mean=mean * unit, scale=spread * unit or 1, gaps=bool(counts.sum() < len(column.codes)))


def _categories(column: Column, least_rows: int) -> Categories:
    counts, names = column.counts, column.names()
    common = sorted(x for x in np.argsort(-counts, kind="stable")[:COMMON_CATEGORIES] if counts[x] >= least_rows)
    return Categories.model_construct(categories=tuple(names[x] for x in common), others=len(common) < len(names))
