"""One row for each patient. A learner is fitted on one such draw, so its bag and its leaves count patients."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from drdv_fl.patients.census import Counted
from drdv_fl.patients.hashing import Hashes, combined, input_hashes

DRAWS = 5


def one_row_each(counted: Counted) -> NDArray[np.intp]:
    """The positions of the first draw, in ascending order. Which row stands for a patient is as good as random."""
    if (counted.weights == 1).all():
        return np.arange(len(counted.weights))
    rows = _row_hashes(counted)
    order = np.lexsort((rows, rows if counted.batch.patients is None else counted.batch.patients))
    # Each patient's weights add up to 1, so their running sum passes a half at exactly one of its rows.
    passed = np.floor(counted.weights[order].cumsum() + 0.5)
    return np.sort(order[np.diff(passed, prepend=0) > 0])


def other_draws(counted: Counted, first: NDArray[np.intp], same_label: bool) -> Iterator[NDArray[np.intp]]:
    """Further draws, each with the next row of every patient of the `first`. With `same_label`, it keeps its class."""
    ids = counted.batch.patients
    if ids is None or (counted.weights == 1).all():
        return
    owners = combined(ids, counted.label_keys) if same_label else ids
    order = np.lexsort((_row_hashes(counted), owners))
    starts, ends = (np.searchsorted(owners[order], owners[first], side) for side in ("left", "right"))
    places = order.argsort()[first] - starts
    for step in range(1, min(DRAWS, (ends - starts).max())):
        yield order[starts + (places + step) % (ends - starts)]


def _row_hashes(counted: Counted) -> Hashes:
    return combined(input_hashes(counted.batch.rows.tensors), counted.label_keys)
