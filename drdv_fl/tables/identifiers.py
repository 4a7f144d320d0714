"""Telling numbers that were assigned to patients from numbers that were measured."""

import re

import numpy as np
from numpy.typing import NDArray

from drdv_fl.tables.cells import Column
from drdv_fl.tables.parties import PartyRows

LONG_NUMBER = 10**6  # distinct integers from here up, and of one magnitude, are identifiers
MOSTLY = 0.9  # a column mostly differs if it has this many distinct values for each filled row
FEW_ROWS = 10  # so few numbers may ascend, or lie close together, by chance

_PATIENT = "(patient|pat|subject|person|participant)"
_RECORD = f"({_PATIENT}|record|rec|row|case|chart|encounter|admission|hospital)"
_NUMBER = "(id|index|no|nr|nbr|num|number)"
# On their own, these endings also name measurements and counts, such as "age_at_index" and "cell_number".
_NUMBERED_RECORD = rf"(^|[\W_]){_RECORD}[\W_]?{_NUMBER}\.?$|^index$"
_NAME = re.compile(rf"(^|[\W_])(id|nbr|mrn|uuid|zip|postcode)$|(?-i:[a-z]I[dD]$)|{_NUMBERED_RECORD}", re.IGNORECASE)
_PATIENT_NAME = re.compile(rf"(^|[\W_])({_PATIENT}[\W_]?{_NUMBER}\.?|mrn)$|^{_PATIENT}$", re.IGNORECASE)


def is_identifier_name(name: str) -> bool:
    """Whether a column of this name holds codes, and not quantities."""
    return bool(_NAME.search(name))


def is_patient_name(name: str) -> bool:
    """Whether a column of this name says which patient a row belongs to."""
    return bool(_PATIENT_NAME.search(name))


def are_serial_numbers(column: Column, parties: PartyRows) -> bool:
    """Whether a column of integers was assigned: over the whole table, or by each party in a series of its own."""
    distinct = len(column.values)
    filled = int(column.counts.sum())
    if not column.is_whole or distinct < MOSTLY * filled / len(parties):
        return False
    if _is_series(_filled(column, np.arange(len(column.codes)))):
        return True
    own = [numbers for rows in parties.values() if len(numbers := _filled(column, rows))]
    if len(own) > 1 and distinct >= MOSTLY * filled and _have_separate_ranges(own):
        return True
    large = [numbers for numbers in own if len(numbers) > FEW_ROWS]
    return bool(large) and all(map(_is_series, large))


def _filled(column: Column, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    codes = column.codes[rows]
    return np.asarray(column.values[codes[codes >= 0]])


def _is_series(numbers: NDArray[np.float64]) -> bool:
    """Whether they all differ, and lie close together, ascend, or are long and of one magnitude."""
    lowest = numbers.min()
    highest = numbers.max()
    dense = highest - lowest < 2 * len(numbers)
    ascending = (np.diff(numbers) > 0).all()
    long_and_alike = lowest >= LONG_NUMBER and lowest > highest / 10
    return bool(dense or ascending or long_and_alike) and len(np.unique(numbers)) == len(numbers)


def _have_separate_ranges(parties: list[NDArray[np.float64]]) -> bool:
    lowest, highest = np.array(sorted((numbers.min(), numbers.max()) for numbers in parties)).T
    return bool((highest[:-1] < lowest[1:]).all())
