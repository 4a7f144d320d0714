"""Joining the batches that a party's loader gives into the size that suits the device."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.features.inputs import Inputs
from drdv_fl.numerics.arrays import batch_bytes

Batch = tuple[Inputs, NDArray[Any]]  # input rows and their labels

CPU_BYTES = 2**23
MAX_BYTES = 2**28  # also for a large card, since the rows are collected in the host's memory


def rows_at_once(rows: Inputs, features: int, device: torch.device) -> int:
    """How many rows of the shape of `rows` keep `device` busy, if each also takes `features` float64 numbers."""
    row_bytes = 8 * features + sum(tensor[0].nbytes for tensor in rows.tensors)
    budget = min(batch_bytes(device, CPU_BYTES), MAX_BYTES)
    return max(1, budget // row_bytes)


def join_batches(batches: Iterable[Batch], features: int, device: torch.device) -> Iterator[Batch]:
    """The same rows in the same order, in batches that are joined until they have `rows_at_once` rows.

    Only neighbours of the same shapes and types are joined, and no batch is split.
    """
    for _, alike in groupby(batches, _format):
        pending: list[Batch] = []
        missing_rows = 0
        for rows, labels in alike:
            if not pending:
                missing_rows = rows_at_once(rows, features, device)
            missing_rows -= len(rows)
            if missing_rows > 0:
                pending.append((rows.map(torch.clone), labels.copy()))  # a loader may fill the same buffer again
            else:
                yield _concatenated([*pending, (rows, labels)]) if pending else (rows, labels)
                pending = []
        if pending:
            yield _concatenated(pending)


def _format(batch: Batch) -> Hashable:
    """What two batches must have in common to be joined."""
    rows, labels = batch
    types = tuple((tensor.dtype, tensor.device) for tensor in rows.tensors)
    return rows.keys, rows.shapes, types, labels.shape[1:], labels.dtype.kind


def _concatenated(batches: list[Batch]) -> Batch:
    inputs = [rows for rows, _ in batches]
    by_input = zip(*(rows.tensors for rows in inputs), strict=True)
    tensors = tuple(torch.cat(parts) for parts in by_input)
    return Inputs(tensors, inputs[0].keys), np.concatenate([labels for _, labels in batches])
