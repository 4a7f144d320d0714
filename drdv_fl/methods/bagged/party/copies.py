"""Rows that are copies of each other. A row is not out of bag while its copy is in it.

A row's copies have its label, and lie nearer than rows with another, so the equal rows of a coarse table are none. If
they are more than a few, they must also form a clump, with no other such row within twice their distance. So a dense
region with one label does not pass for copies either.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# How far apart two regression labels are, in standard deviations, if they count as equal or as different.
SAME_VALUE = 0.05
OTHER_VALUE = 1
# The widest clump, as a part of the usual distance within its class, or of that between any two rows.
WIDEST_IN_CLASS = 0.5
WIDEST = 0.1
ROUNDING = 1e-4  # of a squared distance, relative to the squared norms behind it
FEW = 32  # copies that need not form a clump
RINGS = 24  # around a row, each half as far in squared distance
KEPT_COPIES = 16  # no bootstrap sample misses more
CHUNK_DISTANCES = 2**21
MIN_CHUNK_ROWS = 16


@dataclass(frozen=True)
class Copies:
    """Of each row that was asked about."""

    counts: NDArray[np.int64]  # with itself, (asked,)
    mates: NDArray[np.int64]  # itself and some of its copies, (asked, KEPT_COPIES)

    @property
    def repeats(self) -> float:
        """Each row counts for one over its number of copies, so repeating the rows adds nothing to their count."""
        return float(1 / (1 / self.counts).mean())


def find_copies(X: NDArray[np.float32], y: NDArray[Any], asked: NDArray[np.int64]) -> Copies:
    """The copies, among all the rows, of those at the positions `asked`.

    Parameters
    ----------
    X : (rows, inputs)
    y : (rows,) of the classes' positions, or (rows, outputs) of values
    """
    search = _Search(X, y)
    mates = np.repeat(asked[:, None], KEPT_COPIES, axis=1)
    counts = []
    step = max(MIN_CHUNK_ROWS, CHUNK_DISTANCES // len(X))
    for start in range(0, len(asked), step):
        chunk = asked[start : start + step]
        row, copy = search.pairs(chunk)
        found = np.bincount(row, minlength=len(chunk))
        # The pairs are in the order of their rows, and a row's first mate is itself.
        place = np.arange(len(row)) - (found.cumsum() - found)[row] + 1
        kept = place < KEPT_COPIES
        mates[start + row[kept], place[kept]] = copy[kept]
        counts.append(found + 1)
    return Copies(np.concatenate(counts), mates)


class _Search:
    """All of a party's rows, standardised. Every distance here is squared."""

    def __init__(self, X: NDArray[np.float32], y: NDArray[Any]) -> None:
        self._regression = y.ndim == 2
        self._inputs = _standardised(X)
        self._labels = _standardised(y) if self._regression else torch.from_numpy(y[:, None]).float()
        self._squares = self._inputs.square().sum(1)
        classes = np.zeros(len(y), dtype=np.int64) if self._regression else y
        self._widest = _widest(self._inputs, self._squares, torch.from_numpy(classes))

    def pairs(self, asked: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """For each pair of a row and another that is its copy: the row's place in `asked`, and the copy's position."""
        rows = torch.from_numpy(asked)
        inputs = self._inputs
        labels = self._labels
        distances = torch.addmm(self._squares, inputs[rows], inputs.T, alpha=-2).add_(self._squares[rows, None])
        gaps = (labels[rows] - labels.T).abs_() if labels.shape[1] == 1 else torch.cdist(labels[rows], labels)

        # Equal classes are common, so there a copy must lie twice as near as another label.
        nearest_other = torch.where(gaps >= OTHER_VALUE, distances, torch.inf).amin(1)
        reach = (nearest_other * (4 if self._regression else 1)).minimum(4 * self._widest[rows])
        reach[reach < ROUNDING * (1 + self._squares[rows])] = -torch.inf

        neighbours = (distances < reach[:, None]) & (gaps < SAME_VALUE)
        row, copy = np.divmod(np.flatnonzero(neighbours.numpy()), len(inputs))
        parts = distances.numpy()[row, copy] / reach.numpy()[row]
        within = _in_clump(row, parts, len(asked)) & (copy != asked[row])
        return row[within], copy[within]


def _in_clump(row: NDArray[np.intp], parts: NDArray[np.float32], rows: int) -> NDArray[np.bool]:
    """Which neighbours, at those `parts` of the squared reach of their `row`, are copies, (neighbours,).

    Ring 0 is the outermost. The copies lie inside the first two rings in a row that are empty.
    """
    ring = (-np.log2(parts.clip(2.0 ** (1 - RINGS), 1))).astype(int)
    counts = np.bincount(row * RINGS + ring, minlength=rows * RINGS).reshape(rows, RINGS)
    empty = counts[:, :-1] + counts[:, 1:] == 0
    empty[:, 1] |= counts[:, 2:].sum(1) <= FEW
    first_empty = np.where(empty.any(1), empty.argmax(1), RINGS)
    return np.asarray(ring > first_empty[row])


def _widest(inputs: Tensor, squares: Tensor, classes: Tensor) -> Tensor:
    """The widest clump around each row, as a squared distance, (rows,)."""
    sizes = torch.bincount(classes).clamp(min=1)
    means = inputs.new_zeros(len(sizes), inputs.shape[1]).index_add_(0, classes, inputs) / sizes[:, None]
    variances = torch.bincount(classes, squares) / sizes - means.square().sum(1)
    return 2 * (WIDEST_IN_CLASS**2 * variances).clamp(min=WIDEST**2 * squares.mean())[classes]


def _standardised(values: NDArray[Any]) -> Tensor:
    columns = torch.from_numpy(values).double()
    centred = (columns - columns.nanmean(0)).nan_to_num_(0)
    spreads = centred.square().mean(0).sqrt()
    # Scaling up a column that hardly varies would magnify any jitter in it.
    return centred.div_(spreads.clamp(min=spreads.median())).nan_to_num_(0).float()
