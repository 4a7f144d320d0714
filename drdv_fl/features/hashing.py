"""The keyed hashes that give each entry of a parameter its bucket and its sign in the sketch."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from drdv_fl.numerics.randomness import keyed_words


class AxisHash(NamedTuple):
    """The hash of the coordinates along one axis."""

    buckets: Tensor  # (length,), from 0 to the size of the sketch
    signs: Tensor  # (length,), 1 or -1


class ParameterHash:
    """The hash of one parameter, seen as a matrix of its first axis by all the others.

    Entry (i, j) has the bucket h(i) + h'(j) modulo `size`, and the sign s(i) s'(j). Its slot is its bucket, plus `size`
    if the sign is negative. Adding up by slot, and subtracting the second half from the first, saves multiplying by
    the signs.

    Parameters
    ----------
    parameter : Tensor
        Only its shape, type and device are read.
    size : int
        The number of buckets.
    key, label
        Parties with the same key and label get the same hash.
    """

    def __init__(self, parameter: Tensor, size: int, key: bytes, label: str) -> None:
        self._size = size
        self.entries = parameter.numel()
        height = len(parameter) if parameter.ndim else 1
        width = self.entries // max(1, height)
        self.axes = (
            axis_hash(height, size, key, f"{label}/0", parameter),
            axis_hash(width, size, key, f"{label}/1", parameter),
        )
        self._slots: dict[tuple[torch.Size, tuple[int, ...]], Tensor] = {}  # by a gradient's shape and memory order

    def flatten_with_slots(self, dense: Tensor) -> tuple[Tensor, Tensor]:
        """Dense gradients as (rows, entries), and the slot of each entry, (entries,).

        The entries stay in the order in which they lie in memory. Reordering the slots once is cheaper than copying the
        gradients of every chunk.
        """
        shape = dense.shape[1:]
        order = (0, *sorted(range(1, dense.ndim), key=dense.stride, reverse=True))
        if (shape, order) not in self._slots:
            slots = self.slots(slice(None)).view(1, *shape)
            self._slots[shape, order] = slots.permute(order).flatten()
        return dense.permute(order).flatten(1), self._slots[shape, order]

    def slots(self, matrix_rows: Tensor | slice) -> Tensor:
        """The slots of the entries in some rows of the matrix, (*matrix_rows.shape, width)."""
        rows, columns = self.axes
        buckets = (rows.buckets[matrix_rows][..., None] + columns.buckets).remainder_(self._size)
        negative = rows.signs[matrix_rows][..., None] != columns.signs
        return buckets.add_(negative, alpha=self._size)


def axis_hash(length: int, size: int, key: bytes, label: str, parameter: Tensor) -> AxisHash:
    """The buckets are a random permutation modulo `size`, not independent draws, so fewer coordinates collide."""
    words = keyed_words(key, label, math.ceil(length / size) * size)
    # The lowest bit of each word is the sign, and the others order the permutation.
    permutation = np.argsort(words >> 1, kind="stable")
    buckets = permutation[:length] % size
    signs = 2.0 * (words[:length] & 1) - 1
    return AxisHash(torch.from_numpy(buckets).to(parameter.device), torch.from_numpy(signs).to(parameter.detach()))
