"""Feature columns as a matrix of numbers."""

import re

import numpy as np
from numpy.typing import NDArray

from drdv_fl.simulation.cells import MAX_CATEGORIES, Column

CLIP = 5
_NAMED_AS_IDENTIFIER = re.compile(r"(^|[\W_])(id|nbr|mrn|index)$|(?-i:[a-z]I[dD]$)", re.IGNORECASE)


def reason_to_skip(column: Column, chosen: bool) -> str | None:
    """Why a column is no use as a feature, if it is not. Numbers that the user has `chosen` are no identifiers."""
    distinct, filled = len(column.values), int((column.codes >= 0).sum())
    if distinct + (filled < len(column.codes)) < 2:
        return "the same in every row"
    if distinct > max(MAX_CATEGORIES, filled / 2):
        if not column.is_numeric:
            return "identifiers, dates or free text"
        counts_rows = distinct == filled and (np.ptp(column.values) < 2 * filled or (np.diff(column.codes) > 0).all())
        if not chosen and column.is_whole and (counts_rows or _NAMED_AS_IDENTIFIER.search(column.name)):
            return "identifiers"
    return None


def encode(column: Column) -> NDArray[np.float32]:
    """(rows, width): a standardised number, or an indicator for each of the commonest categories.

    A missing number is the mean, and a missing or rare category has no indicator. Missing numbers get one.
    """
    missing = column.codes < 0
    if not column.is_numeric:
        counts = np.bincount(column.codes[~missing], minlength=len(column.values))
        common = np.sort(np.argsort(-counts, kind="stable")[:MAX_CATEGORIES])
        return np.asarray(column.codes[:, None] == common, dtype=np.float32)
    numbers = column.numbers()
    numbers = numbers / (np.nanmax(np.abs(numbers)) or 1)  # so that squaring cannot overflow
    scores = np.nan_to_num((numbers - np.nanmean(numbers)) / (np.nanstd(numbers) or 1)).clip(-CLIP, CLIP)
    return np.column_stack([scores, missing] if missing.any() else [scores]).astype(np.float32)
