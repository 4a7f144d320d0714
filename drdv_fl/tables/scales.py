"""A numeric column's mean and scale, which neither a wild cell sets nor a shared schema lets a patient show through."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import MIN_CLASS_ROWS, MIN_ROWS
from drdv_fl.tables.cells import Column
from drdv_fl.tables.encodings import Number

TAIL = 0.01  # the part of the numbers at each end, and at least one, that does not count as usual
WILD = 10  # a number that is further from the usual ones, in their standard deviations, is wild


def mean_and_spread(numbers: NDArray[Any]) -> tuple[float, float]:
    """The mean and the population standard deviation of at least one number."""
    unit = np.abs(numbers).max() or 1  # so that squaring cannot overflow
    scaled = numbers / unit
    return float(scaled.mean() * unit), float(scaled.std() * unit)


def is_wild(numbers: NDArray[Any], spreads: float = WILD) -> NDArray[np.bool]:
    """Which of the sorted `numbers` lie more than so many `spreads` from the usual ones. Of too few, none does."""
    if len(numbers) >= MIN_ROWS:
        tail = math.ceil(TAIL * len(numbers))
        usual = numbers[tail:-tail]
        if usual[0] < usual[-1]:
            mean, spread = mean_and_spread(usual)
            return np.asarray(np.abs(numbers / 2 - mean / 2) > spreads / 2 * spread)  # halves cannot overflow
    return np.zeros(len(numbers), dtype=bool)


def fit_number(column: Column) -> Number:
    """By the filled rows that are not wild. A constant gets the scale 1."""
    numbers = column.values.repeat(column.counts)
    mean, spread = mean_and_spread(numbers[~is_wild(numbers)])
    return Number(mean=mean, scale=spread or 1, gaps=len(numbers) < len(column.codes))


def fit_shared_number(column: Column) -> Number | None:
    """An encoding that may leave the site, or None if it would rest on too few patients.

    The highest few numbers count as the next one, and so do the lowest, so none of them can be worked out. The result
    is rounded to two digits of the scale, and allows for gaps in other parties' tables.
    """
    numbers = column.values.repeat(column.counts)
    if len(numbers) < MIN_ROWS:
        return None
    numbers = numbers[~is_wild(numbers)]
    lowest = numbers[MIN_CLASS_ROWS - 1]
    highest = numbers[-MIN_CLASS_ROWS]
    if lowest == highest:
        return None
    mean, spread = mean_and_spread(numbers.clip(lowest, highest))
    decimals = 1 - math.floor(math.log10(spread))
    return Number(mean=round(mean, decimals), scale=round(spread, decimals), gaps=True)
