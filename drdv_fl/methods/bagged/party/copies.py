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

SAME_VALUE, OTHER_VALUE = 0.05, 1  # in standard deviations of a regression label
# The widest clump, as a part of the usual distance within its class, or of that between any two rows.
WIDEST_IN_CLASS, WIDEST = 0.5, 0.1
FEW = 32
RINGS = 24  # around a row, each half as far in squared distance
KEPT_COPIES = 16  # no bootstrap sample misses more
CHUNK_DISTANCES = 2**21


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
    """Look among all rows. `y` holds the classes' positions, (n,), or values, (n, outputs)."""
    inputs, mates, counts = _standardised(X), np.repeat(asked[:, None], KEPT_COPIES, axis=1), []
    labels = _standardised(y) if y.ndim == 2 else torch.from_numpy(y[:, None]).float()
    squares = inputs.square().sum(1)
    widest = _widest(inputs, squares, torch.from_numpy(y if y.ndim == 1 else np.zeros(len(y), dtype=np.int64)))
    for start in range(0, len(asked), step := max(16, CHUNK_DISTANCES // len(X))):
        rows = torch.from_numpy(asked[start : start + step])
        distances = torch.addmm(squares, inputs[rows], inputs.T, alpha=-2).add_(squares[rows, None])
        gaps = (labels[rows] - labels.T).abs_() if labels.shape[1] == 1 else torch.cdist(labels[rows], labels)
        # Equal classes are common, so there a copy must lie twice as near as another label.
        nearest = torch.where(gaps >= OTHER_VALUE, distances, torch.inf).amin(1) * (4 if y.ndim == 2 else 1)
        reach = nearest.minimum(4 * widest[rows])
        reach[reach < 1e-4 * (1 + squares[rows])] = -torch.inf  # that is the rounding of the distances
        row, copy = np.divmod(np.flatnonzero(((distances < reach[:, None]) & (gaps < SAME_VALUE)).numpy()), len(X))
        within = _in_clump(row, distances.numpy()[row, copy] / reach.numpy()[row], len(rows)) & (
            copy != asked[start + row]
        )
        row, copy = row[within], copy[within]
        found = np.bincount(row, minlength=len(rows))
        place = np.arange(len(row)) - (found.cumsum() - found)[row] + 1
        mates[start + row[place < KEPT_COPIES], place[place < KEPT_COPIES]] = copy[place < KEPT_COPIES]
        counts.append(found + 1)
    return Copies(np.concatenate(counts), mates)


def _in_clump(row: NDArray[np.intp], parts: NDArray[np.float32], rows: int) -> NDArray[np.bool]:
    """Which neighbours, at those parts of the squared reach, are copies. A clump lies within two empty rings."""
    ring = (-np.log2(parts.clip(2.0 ** (1 - RINGS), 1))).astype(int)
    counts = np.bincount(row * RINGS + ring, minlength=rows * RINGS).reshape(rows, RINGS)
    moats = counts[:, :-1] + counts[:, 1:] == 0
    moats[:, 1] |= counts[:, 2:].sum(1) <= FEW
    return np.asarray(ring > np.where(moats.any(1), moats.argmax(1), RINGS)[row])


def _widest(inputs: Tensor, squares: Tensor, classes: Tensor) -> Tensor:
    """For each row, as a squared distance."""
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
