"""A keyed count sketch of a party's input rows. The product of two tallies counts the pairs of equal rows."""

import zlib
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.limits import TALLY_CELLS
from drdv_fl.randomness import keyed_words

CHUNK_VALUES = 2**20


def marks(rows: Tensor, key: bytes) -> Tensor:
    """A keyed hash of each row's values in single precision, below twice the number of cells, (rows,)."""
    flat = rows.reshape(len(rows), -1)
    weights = _weights(key, flat.shape[1] + 1)
    chunks = (chunk.float().numpy(force=True) for chunk in flat.split(1 + CHUNK_VALUES // len(weights)))
    mixed = np.concatenate([(values + 0.0).view(np.uint32) @ weights[1:] for values in chunks])  # -0 + 0 is 0
    mixed = (mixed ^ (mixed >> 32)) * (weights[0] | 1)  # a linear hash would keep the rows' structure
    return torch.from_numpy((mixed // (2**63 // TALLY_CELLS)).astype(np.int64))


def labelled_marks(rows: Tensor, labels: NDArray[Any], key: bytes) -> Tensor:
    """As `marks`, but a row with another label has another mark."""
    flat = labels.reshape(len(labels), -1)
    if flat.dtype.kind in "biuf":
        numbers = torch.from_numpy(flat.astype(np.float64))
    else:
        numbers = torch.tensor([[zlib.crc32(repr(row).encode())] for row in flat.tolist()]).double()
    return marks(torch.stack([marks(rows, key), marks(numbers, key + b"labels")], dim=1), key + b"both")


def tally(counts: Tensor) -> NDArray[np.int32]:
    """From the number of rows with each mark to the tally: half the marks add to their cell, and half subtract."""
    return np.asarray((counts[:TALLY_CELLS] - counts[TALLY_CELLS:]).cpu(), dtype=np.int32)


@lru_cache(maxsize=4)
def _weights(key: bytes, count: int) -> NDArray[np.uint64]:
    return keyed_words(key, "tally", count)
