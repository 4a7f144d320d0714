"""Keeping a row's features independent of the batch that it is in, or the batch size would move pay."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.sketch import Features
from drdv_fl.methods.recipe import Recipe
from drdv_fl.patients.batches import Batch, has_own_collation, read_batches

LARGE_BATCH = 128
SMALL_BATCH = 4
SMALL_BATCHES = 16  # they cover half of the large one, which leaves room for items that a collate function drops
TOLERANCE = 0.05  # of the usual distance between a row's features and the mean
ROUNDINGS = 8  # the units in the last place by which two ways to compute a row's features may differ
SORTED_ROWS = 4096  # single rows are sorted by shape in runs of this many, so that equal ones can be joined


def padding_matters(data: Any, recipe: Recipe, features: Features) -> bool:
    """Whether some of the first rows of `data` have other features in a small batch, which pads them less.

    Padding that the model masks changes the rows but not their features. Raises PartyError if the features differ
    though the shapes do not, since such rows have no meaning on their own.
    """
    if not has_own_collation(data):
        return False

    def batches(size: int) -> Iterator[Inputs]:
        return (batch.copy().rows for batch in read_batches(data, recipe.keys, size))

    large = next(batches(LARGE_BATCH))
    again = next(batches(LARGE_BATCH))
    if not all(map(torch.equal, large.tensors, again.tensors)):
        return False  # the rows are random, and the full reading refuses them
    small = min(islice(batches(SMALL_BATCH), SMALL_BATCHES), key=lambda rows: rows.tensors[0][0].numel())
    if _all_among(features(small), features(large)):
        return False
    if small.shapes == large.shapes:
        raise PartyError(
            Flag.BATCH_DEPENDENT,
            "The same rows have other values in another batch. Make the collate function treat each row on its own.",
        )
    return True


def unpadded_rows(data: Any, recipe: Recipe) -> Iterator[Batch]:
    """Each row as a batch of its own, next to others of its shape."""
    single = (batch.copy() for batch in read_batches(data, recipe.keys, 1))
    while run := list(islice(single, SORTED_ROWS)):
        yield from sorted(run, key=lambda batch: batch.rows.shapes)


def _all_among(some: Tensor, others: Tensor) -> bool:
    """Whether each row of features in `some` is one of `others`, in any order, since collation may sort a batch."""
    others = others.double()
    spread = (others - others.mean(0)).norm(dim=1).mean()
    rounding = ROUNDINGS * torch.finfo(some.dtype).eps * others.norm(dim=1).max()
    distances = (some[:, None] - others).norm(dim=2).amin(1)
    return bool(distances.max() <= TOLERANCE * spread + rounding)
