"""Joining the batches that a party's loader gives into the size that suits the device."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby

import torch

from drdv_fl.features.inputs import Inputs
from drdv_fl.numerics.arrays import batch_bytes
from drdv_fl.patients.batches import Batch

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
        for batch in alike:
            if not pending:
                missing_rows = rows_at_once(batch.rows, features, device)
            missing_rows -= len(batch.rows)
            if missing_rows > 0:
                pending.append(batch.copy())
            else:
                yield Batch.joined([*pending, batch]) if pending else batch
                pending = []
        if pending:
            yield Batch.joined(pending)


def _format(batch: Batch) -> Hashable:
    """What two batches must have in common to be joined."""
    rows, labels, _ = batch
    types = tuple((tensor.dtype, tensor.device) for tensor in rows.tensors)
    return rows.keys, rows.shapes, types, labels.shape[1:], labels.dtype.kind
