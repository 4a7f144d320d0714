"""The check that a row's features do not depend on the batch that it is in, or the batch size would move pay."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import torch

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.sketch import Features
from drdv_fl.methods.recipe import Recipe
from drdv_fl.patients.batches import has_own_collation, read_batches

LARGE_BATCH = 128
SMALL_BATCH = 4
SMALL_BATCHES = 16  # they cover half of the large one, which leaves room for items that a collate function drops
TOLERANCE = 0.05  # of the usual distance between a row's features and the mean
ROUNDINGS = 8  # the units in the last place by which two ways to compute a row's features may differ


def check_collation(data: Any, recipe: Recipe, features: Features) -> None:
    """Raise PartyError if some of the first rows of `data` have other features in a small batch than in a large one.

    Padding that the model masks changes the rows but not their features, and so passes.
    """
    if not has_own_collation(data):
        return

    def batches(size: int) -> Iterator[Inputs]:
        # A loader may fill the same buffer again.
        return (rows.map(torch.clone) for rows, _ in read_batches(data, recipe.inputs, recipe.target, size))

    least_padded = min(islice(batches(SMALL_BATCH), SMALL_BATCHES), key=lambda rows: rows.tensors[0][0].numel())
    in_small = features(least_padded)
    in_large = features(next(batches(LARGE_BATCH))).double()

    spread = (in_large - in_large.mean(0)).norm(dim=1).mean()
    rounding = ROUNDINGS * torch.finfo(in_small.dtype).eps * in_large.norm(dim=1).max()
    # Each row is matched with the nearest, since a collate function may sort its batch.
    distances = (in_small[:, None] - in_large).norm(dim=2).amin(1)
    if distances.max() > TOLERANCE * spread + rounding:
        raise PartyError(
            Flag.BATCH_DEPENDENT,
            "The same rows have other gradients in another batch. Make the collate function pad to a fixed length and "
            "treat each row on its own, or make the model mask the padding.",
        )
