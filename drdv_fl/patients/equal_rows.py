"""Whether a party's equal rows are copies, or different patients who happen to look alike.

Two things say how many equal rows chance would give. One is how few values the columns have. The other is how often
equal inputs come with different labels, which copies never do. And even in a coarse table, chance does not give most
rows one and the same number of equals.
"""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.features.inputs import Inputs
from drdv_fl.patients.hashing import Hashes

SAMPLE_ROWS = 256
SAMPLE_COLUMNS = 1024  # of each input
SLACK = 10  # the factor, and the standard deviations, by which equal rows must pass chance
PEAK = 4  # the commonest number of copies must be this many times as common as its two neighbours,
PEAK_MARGIN = 20  # and this many more


class ColumnSample:
    """The distinct inputs with the smallest hashes, which show how many values each column has."""

    def __init__(self) -> None:
        self._hashes = np.empty(0, np.uint64)
        self._rows = np.empty((0, 0), np.float32)

    def add(self, rows: Inputs, hashes: Hashes) -> None:
        known = len(self._hashes)
        hashes = np.concatenate([self._hashes, hashes])
        best = np.sort(np.unique(hashes, return_index=True)[1][:SAMPLE_ROWS])
        old, new = best[best < known], best[best >= known] - known
        if not len(new):
            return
        flat = [tensor.reshape(len(new), -1) for tensor in rows[torch.from_numpy(new)].tensors]
        values = np.hstack([part[:, :: 1 + part.shape[1] // SAMPLE_COLUMNS].float().cpu().numpy() for part in flat])
        parts = self._rows[old], np.nan_to_num(values)
        width = max(part.shape[1] for part in parts)
        self._rows = np.vstack([np.pad(part, ((0, 0), (0, width - part.shape[1]))) for part in parts])
        self._hashes = hashes[best]

    def chance_of_a_match(self) -> float:
        """The chance that two patients' inputs are equal, if the columns are independent."""
        pairs = len(self._rows) * (len(self._rows) - 1)
        chance = 1.0
        for column in self._rows.T:
            counts = np.unique(column, return_counts=True)[1]
            match = (int(counts @ (counts - 1)) + 2) / (pairs + 2)
            # The columns of a one-hot code repeat each other, so one with two values counts half.
            chance *= match**0.5 if len(counts) == 2 else match
        return chance


def even_repeats(sizes: NDArray[Any], witnesses: NDArray[np.float64]) -> int:
    """How many times every row was repeated, from the `sizes` of the clumps of alike rows, or else 1.

    Among different patients a clump's size is a Poisson count, whose mean may be anything. No mixture of those has a
    size that is much commoner than both its neighbours. Each of `sizes` stands for that many `witnesses`.
    """
    counts = np.bincount(sizes, witnesses, minlength=sizes.max(initial=1) + 2)
    usual = int(counts.argmax())
    return usual if counts[usual] > PEAK * (counts[usual - 1] + counts[usual + 1]) + PEAK_MARGIN else 1


def copies_beyond_chance(
    inputs: Hashes, labels: Hashes, sizes: NDArray[np.int32], groups: NDArray[np.uint16], sample: ColumnSample
) -> NDArray[np.float64]:
    """How many times each distinct row was copied. It is 1 wherever chance explains the equal rows.

    Parameters
    ----------
    inputs, labels, sizes : (distinct rows,)
        Each one's hashes, and how often it occurs.
    groups : (distinct rows,)
        Each group, such as a class, is judged on its own, since only one may have been oversampled.
    """
    copies = np.minimum(sizes, even_repeats(sizes, np.ones(len(sizes)))).astype(np.float64)
    _, input_of, labels_at_input = np.unique(inputs, return_inverse=True, return_counts=True)
    other_labels = labels_at_input[input_of] - 1
    label_of = np.unique(labels, return_inverse=True)[1]
    rows_with_label = np.bincount(label_of, sizes)[label_of]
    odds = (rows_with_label / (sizes.sum() - rows_with_label).clip(min=1)).clip(min=1)
    by_chance = (len(sizes) * sample.chance_of_a_match() + other_labels * odds) / 2

    expected = np.bincount(groups, by_chance)
    beyond = np.bincount(groups, sizes > 1) > SLACK * (expected + np.sqrt(expected))
    for group in np.flatnonzero(beyond):
        members = groups == group
        # Inputs that occur with another label are common, so they count as copied no more often than the usual row.
        most = np.where(other_labels[members] > 0, np.quantile(sizes[members], 0.5, method="lower"), np.inf)
        copies[members] = np.minimum(sizes[members], most)
    return copies
