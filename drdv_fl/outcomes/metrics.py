"""How good predictions are, in the measures that each field uses, and how that varies with the patients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

MIN_CASES = 3  # with fewer patients on either side of a comparison, there is no figure


@dataclass(frozen=True)
class Measured:
    """A figure and its error, which is to first order a sum over the patients (the infinitesimal jackknife).

    Attributes
    ----------
    influences : (patients,)
        Each one's part of that error. Those of two figures on the same patients can be subtracted.
    cases : int
        The patients in the smallest group that the figure rests on.
    bounded : bool
        Whether it is a part from 0 to 1.
    """

    value: float
    influences: NDArray[np.float64]
    cases: int
    bounded: bool = True


def concordance(risks: NDArray[Any], times: NDArray[Any], events: NDArray[np.bool]) -> Measured | None:
    """Harrell's C: of the pairs in which one patient is known to have had the event first, the part ranked that way.

    Equal risks count a half. An event precedes a censoring at the same time, and two events at one time are no pair.
    """
    cases = np.flatnonzero(events)
    comparable = (times[cases, None] < times) | ((times[cases, None] == times) & ~events)
    fewest = min(np.count_nonzero(comparable.any(1)), np.count_nonzero(comparable.any(0)))
    if fewest < MIN_CASES:
        return None
    right = comparable * (np.sign(risks[cases, None] - risks) + 1) / 2
    value = right.sum() / comparable.sum()
    departures = right - value * comparable
    influences = departures.sum(0)
    influences[cases] += departures.sum(1)
    return Measured(float(value), influences / comparable.sum(), int(fewest))


def area_under_curve(risks: NDArray[Any], cases: NDArray[np.bool]) -> Measured | None:
    """The AUC is the concordance when all times are equal. Its error is then that of DeLong et al. (1988)."""
    return concordance(risks, np.zeros(len(cases)), cases)


def balanced_accuracy(predicted: NDArray[Any], y: NDArray[Any]) -> Measured | None:
    """The mean, over the classes in `y`, of the part of each that was `predicted`."""
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    if len(sizes) < 2 or len(y) < MIN_CASES * len(sizes):
        return None
    right = predicted == y
    recalls = np.bincount(codes, right) / sizes
    return Measured(float(recalls.mean()), (right - recalls[codes]) / sizes[codes] / len(sizes), len(y) // len(sizes))


def root_mean_square_error(predicted: NDArray[Any], y: NDArray[Any]) -> Measured | None:
    """In the unit of `y`."""
    if len(y) < 2 * MIN_CASES:
        return None
    squares = np.square(predicted - y)
    value = float(np.sqrt(squares.mean()))
    return Measured(value, (squares - value**2) / (2 * len(y) * (value or 1)), len(y), bounded=False)
