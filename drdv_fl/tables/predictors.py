"""Which columns to learn from, and how to encode each."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MIN_CLASS_ROWS
from drdv_fl.tables.cells import Column, read_column
from drdv_fl.tables.encodings import MAX_CATEGORIES, Categories, Encoding
from drdv_fl.tables.identifiers import are_serial_numbers, is_identifier_name
from drdv_fl.tables.parties import PartyRows
from drdv_fl.tables.scales import fit_number, fit_shared_number
from drdv_fl.tables.sheet import Sheet

COMMON_CATEGORIES = 32  # the most categories of a column that get an indicator
FREE_TEXT_WORDS = 5  # cells with more words than this on average are free text
FEW_ROWS = 10  # so few cells may all differ by chance
SAMPLED_VALUES = 200  # about how many distinct values are searched for dates and free text
DATE_FRACTION = 0.8  # a column holds dates if more of the sampled values than this look like one

_DATE_NAME = re.compile(r"(^|[\W_])(date|datum|datetime|time[\W_]?stamp|dob)($|[\W_])|(?-i:[a-z]Date$)", re.IGNORECASE)
_DATE = re.compile(
    r"([0-9]{1,4}[./-] ?([0-9]{1,2}|[^\W\d]{3,9})[./-] ?[0-9]{1,4}"  # 2027-01-02, 2.1.27, 02-Jan-2027
    r"|(19|20)[0-9]{2}[-/][01][0-9]"
    r"|([0-9]{1,2}\.? )?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ ./-]+([0-9]{1,2},? )?[0-9]{2,4}"
    r"|(19|20)[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]"
    r")([ t][0-9:. ]+.{0,7})?|[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?"
)


@dataclass(frozen=True)
class Predictor:
    """A column to learn from, and the encoding that was fitted to it."""

    column: Column
    encoding: Encoding


def choose_predictors(
    sheet: Sheet, names: Iterable[str], parties: PartyRows, *, user_listed: bool, shared: bool
) -> tuple[dict[str, Predictor], list[str]]:
    """Decide which columns are usable, and fit an encoding to each.

    Parameters
    ----------
    sheet : Sheet
    names : iterable of str
        The candidate columns.
    parties : dict of str to array of int
        The positions of each party's rows.
    user_listed : bool
        Whether the user listed them. If so, they are kept even if they look like dates, identifiers or free text.
    shared : bool
        Whether the encodings will leave the site. If so, none rests on only a few patients.

    Returns
    -------
    predictors : dict of str to Predictor
    notes : list of str
        Sentences that say how each candidate is used, or why it is not.

    Raises
    ------
    InputError
        With the problems of all the columns at once, or if no column is usable.
    """
    predictors = {}
    problems = []
    names_by_use = defaultdict(list)
    for name in names:
        try:
            column = read_column(sheet.cells(name))
            encoding, use = _choose_encoding(column, parties, user_listed, shared)
        except InputError as error:
            problems.append(str(error))
            continue
        names_by_use[use].append(repr(name))
        if encoding is not None:
            predictors[name] = Predictor(column, encoding)
    if problems:
        raise InputError("\n".join(problems))

    # The reverse order puts "Used" before "Left out".
    notes = [f"{use}: {', '.join(names_by_use[use])}." for use in sorted(names_by_use, reverse=True)]
    if not predictors:
        raise InputError("\n".join(["No column is left to use as a predictor.", *notes]))
    return predictors, notes


def _choose_encoding(
    column: Column, parties: PartyRows, user_listed: bool, shared: bool
) -> tuple[Encoding | None, str]:
    """A column's encoding, or None if it is left out, and the words that tell the user so."""
    reason = _reason_to_skip(column, parties, user_listed)
    if reason:
        return None, f"Left out, as {reason}"
    if column.is_numeric and (user_listed or not is_identifier_name(column.name)):
        number = fit_shared_number(column) if shared else fit_number(column)
        return number, "Used as numbers" if number else "Left out, as a mean would show the values of a few patients"

    distinct = len(column.values)
    if distinct > MAX_CATEGORIES:
        raise InputError(f"Column {column.name!r} has {distinct:,} categories; the limit is {MAX_CATEGORIES:,}.")
    min_category_rows = MIN_CLASS_ROWS if shared else 1
    encoding = _fit_categories(column, min_category_rows)
    if not encoding.categories:
        return None, f"Left out, as no value has {min_category_rows} rows"
    if distinct > COMMON_CATEGORIES:
        return encoding, f"Used as categories, the {COMMON_CATEGORIES} commonest of each"
    return encoding, "Used as categories"


def _reason_to_skip(column: Column, parties: PartyRows, user_listed: bool) -> str | None:
    """Why a column is no use as a predictor, or None if it is. One that the user listed need only vary."""
    distinct = len(column.values)
    filled = int(column.counts.sum())
    has_gaps = filled < len(column.codes)
    if distinct + has_gaps < 2:
        return "the same in every row"
    if user_listed:
        return None

    step = 1 + distinct // SAMPLED_VALUES
    sample = replace(column, values=column.values[::step]).names()
    if _holds_dates(column, sample):
        return "dates or times"

    is_text = not column.is_numeric
    all_differ = distinct == filled
    if distinct <= COMMON_CATEGORIES:
        return "identifiers or free text" if is_text and all_differ and filled > FEW_ROWS else None
    if is_identifier_name(column.name) and (is_text or column.is_whole):
        return "identifiers"
    if is_text:
        mean_words = np.mean([len(text.split()) for text in sample])
        mostly_differ = distinct > min(MAX_CATEGORIES, filled / 2)
        return "identifiers or free text" if mean_words > FREE_TEXT_WORDS or mostly_differ else None
    return "identifiers" if are_serial_numbers(column, parties) else None


def _holds_dates(column: Column, sample: list[str]) -> bool:
    """Judged by the column's name, or by a `sample` of its distinct values."""
    if _DATE_NAME.search(column.name):
        return True
    # Inside another word, as in "update", the name alone proves nothing.
    if "date" in column.name.lower() and not column.is_numeric and len(column.values) > COMMON_CATEGORIES:
        return True
    dates = sum(bool(_DATE.fullmatch(text)) for text in sample)
    return dates > DATE_FRACTION * len(sample)


def _fit_categories(column: Column, min_rows: int) -> Categories:
    """The commonest categories that have `min_rows`, in sorted order. There may be none."""
    counts = column.counts
    names = column.names()
    commonest = np.argsort(-counts, kind="stable")[:COMMON_CATEGORIES]
    kept = tuple(names[position] for position in sorted(commonest) if counts[position] >= min_rows)
    # Validation would refuse an empty list, and would normalise the names a second time.
    return Categories.model_construct(categories=kept, others=len(kept) < len(names))
