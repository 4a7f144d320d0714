"""Keyed counts of a party's rows. The product of two parties' tallies counts the pairs of equal rows."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.limits import TALLY_CELLS
from drdv_fl.identity.secret import Secret
from drdv_fl.numerics.randomness import keyed_words

CHUNK_VALUES = 2**20


class _Counter:
    """How many rows have each mark, which is a keyed hash below twice the number of cells."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self.counts = np.zeros(2 * TALLY_CELLS, dtype=np.int64)

    def marks(self, inputs: Sequence[Tensor], labels: NDArray[Any]) -> Tensor:
        """The mark of each row of a batch, (rows,). Each of the model's `inputs` has the rows on its first axis."""
        each = [_hashed(tensor, self._key + b"+" * position) for position, tensor in enumerate(inputs)]
        return each[0] if len(each) == 1 else _hashed(torch.stack(each, dim=1), self._key + b"all")

    def add(self, marks: Tensor) -> None:
        """Count the rows with these `marks`. That is a step of its own, since a row may be withheld after all."""
        np.add.at(self.counts, marks.numpy(), 1)


class Tally(_Counter):
    """A count sketch (Charikar, Chen and Farach-Colton, 2002) of the inputs, under a key that the members share."""

    def __init__(self, secret: Secret, period: str) -> None:
        super().__init__(secret.key(f"tally/{period}"))

    def cells(self) -> NDArray[np.int32]:
        """Half the marks add to their cell, and half subtract."""
        return (self.counts[:TALLY_CELLS] - self.counts[TALLY_CELLS:]).astype(np.int32)


class RowCounts(_Counter):
    """Counts that show a site how many of its rows have changed, in inputs or label. They never leave it."""

    def marks(self, inputs: Sequence[Tensor], labels: NDArray[Any]) -> Tensor:
        flat = labels.reshape(len(labels), -1)
        if flat.dtype.kind not in "biuf":
            flat = np.array([[zlib.crc32(repr(row).encode())] for row in flat.tolist()])
        numbers = torch.from_numpy(flat.astype(np.float64))
        both = torch.stack([super().marks(inputs, labels), _hashed(numbers, self._key + b"labels")], dim=1)
        return _hashed(both, self._key + b"both")


def row_hashes(rows: Tensor, key: bytes) -> NDArray[np.uint64]:
    """Of each row's values in single precision, (rows,). Zeros at its end, such as padding, change nothing."""
    flat = rows.reshape(len(rows), -1)
    weights = _weights(key, flat.shape[1] + 1)
    chunks = (chunk.float().numpy(force=True) for chunk in flat.split(1 + CHUNK_VALUES // len(weights)))
    mixed = np.concatenate([(values + 0.0).view(np.uint32) @ weights[1:] for values in chunks])  # -0 + 0 is 0
    return np.asarray((mixed ^ (mixed >> 32)) * (weights[0] | 1))  # a linear hash would keep the rows' structure


def _hashed(rows: Tensor, key: bytes) -> Tensor:
    """The leading bits of `row_hashes`, as marks."""
    return torch.from_numpy((row_hashes(rows, key) // (2**63 // TALLY_CELLS)).astype(np.int64))


@lru_cache(maxsize=16)
def _weights(key: bytes, count: int) -> NDArray[np.uint64]:
    return keyed_words(key, "tally", count)
