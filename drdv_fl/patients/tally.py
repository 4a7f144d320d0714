"""Keyed counts of a party's rows. The product of two parties' tallies counts the pairs of equal rows."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.limits import TALLY_CELLS
from drdv_fl.identity.secret import Secret
from drdv_fl.patients.census import Counted
from drdv_fl.patients.hashing import row_hashes

MARKS = 2 * TALLY_CELLS


class Tally:
    """A count sketch (Charikar, Chen and Farach-Colton, 2002) of the inputs, under a key that the members share.

    The copies of a patient's row count once.

    Attributes
    ----------
    rows, patients
        The totals of what was added.
    """

    def __init__(self, secret: Secret, period: str) -> None:
        self._key = secret.key(f"tally/{period}")
        self._counts = np.zeros(MARKS)
        self.rows = 0
        self.patients = 0.0

    def add(self, counted: Counted) -> None:
        np.add.at(self._counts, input_marks(counted.batch.rows.tensors, self._key).numpy(), counted.distinct)
        self.rows += len(counted.weights)
        self.patients += float(counted.weights.sum())

    @property
    def distinct(self) -> int:
        """The number of rows that the cells hold."""
        return int(self._counts.round().sum())

    def cells(self) -> NDArray[np.int32]:
        """Half the marks add to their cell, and half subtract."""
        counts = self._counts.round()
        return (counts[:TALLY_CELLS] - counts[TALLY_CELLS:]).astype(np.int32)


def input_marks(inputs: Sequence[Tensor], key: bytes) -> Tensor:
    """The mark of each row of all the model's `inputs` together, (rows,)."""
    each = [marks(tensor, key + b"+" * position) for position, tensor in enumerate(inputs)]
    return each[0] if len(each) == 1 else marks(torch.stack(each, dim=1), key + b"all")


def marks(rows: Tensor, key: bytes) -> Tensor:
    """A keyed hash of each row, below `MARKS`, (rows,)."""
    return torch.from_numpy((row_hashes(rows, key) // (2**64 // MARKS)).astype(np.int64))
