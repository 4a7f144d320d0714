"""The correlations and skews of a site's columns, which no shift or scaling of a column changes.

Each is a mean over n patients. Changing k of them moves it by about sqrt(k) / n, which gives k.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.patients.census import Counted
from drdv_fl.patients.hashing import text_hashes

COLUMNS = 48
LABEL = 0  # the name of the label's column
CHI_SQUARE_MEDIAN = 0.455
# The variance that one normal patient adds to a correlation, to a mean of x x y, and to a skew.
CORRELATION_VARIANCE, PRODUCT_VARIANCE, SKEW_VARIANCE = 1, 2, 6
SAME_COHORT = 0.1  # two unrelated cohorts of n patients seem 2 n apart, and hardly ever less than this times n


class Shape:
    """Running sums over up to `COLUMNS` columns of the first input, and over a number that stands for the label."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._positions = np.empty(0, np.intp)
        self._hashes = np.empty(0, np.uint64)
        self._origin = torch.empty(0)
        self._sums = torch.empty(0)

    def add(self, counted: Counted) -> None:
        flat = counted.batch.rows.tensors[0].reshape(len(counted.weights), -1)
        if not len(self._sums):
            # The same columns are chosen again when others are added or dropped.
            hashes = text_hashes(self._names or [str(position) for position in range(flat.shape[1])])
            self._positions = hashes.argsort()[:COLUMNS]
            self._hashes = np.append(hashes[self._positions], np.uint64(LABEL))
        chosen = flat[:, torch.from_numpy(self._positions.clip(max=flat.shape[1] - 1))].cpu().double().nan_to_num()
        values = torch.column_stack([chosen, torch.from_numpy(counted.label_keys / 2.0**64)])
        if not len(self._sums):
            self._origin = values[0].clone()
            self._sums = values.new_zeros(2 * len(self._hashes) + 1, len(self._hashes) + 1)
        values -= self._origin
        ones = values.new_ones(len(values), 1)
        weighted = torch.hstack([ones, values]) * torch.from_numpy(counted.weights)[:, None]
        self._sums.addmm_(torch.hstack([ones, values, values.square()]).T, weighted)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """`moments`, (2, columns, columns), holds the means of x y and x x y. They are NaN for a constant column."""
        patients = float(self._sums[0, 0])
        means = self._sums[0, 1:] / patients
        xy, xxy = (self._sums[1:, 1:] / patients).chunk(2)
        x = means[:, None]
        third = xxy - 2 * x * xy - means * xy.diagonal()[:, None] + 2 * x.square() * means
        second = xy - x * means
        spreads = second.diagonal().sqrt()
        moments = torch.stack([second, third / spreads[:, None]]) / spreads.outer(spreads)
        totals = [patients, patients * float(means[-1] + self._origin[-1])]
        return {"columns": self._hashes, "moments": moments.numpy(), "totals": np.array(totals)}


def patients_apart(now: Mapping[str, NDArray[Any]], before: Mapping[str, NDArray[Any]], least: int) -> int:
    """As `few_changed`, from two results of `Shape.arrays`.

    The estimate is too rough to tell one changed patient from none. So equal totals of the patients and of their
    labels count as no change.
    """
    _, here, there = np.intersect1d(now["columns"], before["columns"], return_indices=True)  # the label's comes first
    if len(here) < 2 or np.allclose(now["totals"], before["totals"], rtol=1e-10, atol=1e-6):
        return 0
    patients = now["totals"][0]
    squares = (patients * (now["moments"][:, here][:, :, here] - before["moments"][:, there][:, :, there])) ** 2
    diagonal = np.eye(len(here), dtype=bool)
    squares[0] = np.where(diagonal, np.nan, squares[0] / CORRELATION_VARIANCE)
    squares[1] /= np.where(diagonal, SKEW_VARIANCE, PRODUCT_VARIANCE)
    # Corrected labels leave the inputs as they were, and so are counted on their own.
    parts = [part[np.isfinite(part)] for part in (squares[:, 1:, 1:], np.stack([squares[:, 0], squares[:, :, 0]]))]
    estimates = [np.median(part) / CHI_SQUARE_MEDIAN for part in parts if len(part)]
    changed = max([*estimates, abs(patients - before["totals"][0])])
    return max(1, math.floor(changed)) if estimates and changed < min(least, SAME_COHORT * patients) else 0
