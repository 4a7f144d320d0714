"""Joining the batches that a party's loader gives into the size that suits the device."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.features.inputs import Inputs
from drdv_fl.numerics.arrays import batch_bytes

Batch = tuple[Inputs, NDArray[Any]]

CPU_BYTES = 2**23
MAX_BYTES = 2**28  # the rows wait in the host's memory


def rows_at_once(rows: Inputs, features: int, device: torch.device) -> int:
    """How many such rows keep the device busy."""
    each = 8 * features + sum(tensor[0].nbytes for tensor in rows.tensors)
    return max(1, min(batch_bytes(device, CPU_BYTES), MAX_BYTES) // each)


def joined(batches: Iterable[Batch], features: int, device: torch.device) -> Iterator[Batch]:
    """The same rows in the same order. Only neighbours of the same shapes and types are joined."""
    for _, alike in groupby(batches, _kind):
        waiting, missing = list[Batch](), 0
        for rows, labels in alike:
            missing = (missing or rows_at_once(rows, features, device)) - len(rows)
            if missing > 0:
                waiting.append((rows.map(torch.clone), labels.copy()))  # a loader may fill the same buffer again
            else:
                yield _concatenated([*waiting, (rows, labels)]) if waiting else (rows, labels)
                waiting, missing = [], 0
        if waiting:
            yield _concatenated(waiting)


def _kind(batch: Batch) -> Hashable:
    rows, labels = batch
    return rows.keys, rows.shapes, tuple((x.dtype, x.device) for x in rows.tensors), labels.shape[1:], labels.dtype.kind


def _concatenated(batches: list[Batch]) -> Batch:
    tensors = zip(*(rows.tensors for rows, _ in batches), strict=True)
    return Inputs(tuple(map(torch.cat, tensors)), batches[0][0].keys), np.concatenate([y for _, y in batches])
