"""Streaming a party's rows into its summary."""

import hmac
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any, cast

import numpy as np
from torch import Tensor, nn

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MIN_ROWS
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource
from drdv_fl.features.sketch import Features
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.party.collation import padding_matters, unpadded_rows
from drdv_fl.methods.gradients.party.gram import RunningGram
from drdv_fl.methods.gradients.party.joining import join_batches
from drdv_fl.methods.gradients.party.sums import Sums
from drdv_fl.methods.gradients.summary import Summary, pack
from drdv_fl.methods.recipe import Recipe
from drdv_fl.methods.registry import is_bagged
from drdv_fl.numerics.arrays import resolve_device
from drdv_fl.numerics.randomness import seeded
from drdv_fl.outcomes.labels import check_patient_count, label_columns
from drdv_fl.patients.batches import Batch, in_memory, read_batches
from drdv_fl.patients.census import ROUNDING, Census, Weights
from drdv_fl.patients.changes import RowCounts
from drdv_fl.patients.tally import Tally
from drdv_fl.replies.content import Source


def network_of(recipe: Recipe) -> ModelSource | Kernel:
    """The recipe's model, which must have gradients or be a kernel."""
    if is_bagged(recipe.model):
        raise PartyError(Flag.BAD_MODEL, "A bagged model has no gradients. The server must use DataOOBStrategy.")
    return cast(ModelSource | Kernel, recipe.model)


def summarise(
    load: Callable[[], Any],
    recipe: Recipe,
    secret: Secret,
    period: str,
    min_rows: int = MIN_ROWS,
    row_counts: RowCounts | None = None,
) -> Summary:
    """Read a party's rows batch by batch, and give their blinded summary, in which each patient counts once.

    Parameters
    ----------
    load : callable
        Returns the rows, in any form that `read_batches` takes.
    recipe : Recipe
        The model and the settings, which must be the same at every party.
    secret : Secret
        The consortium's. The model's weights, the sketch, the blinding and the tally are all drawn from it.
    period : str
        Each period has its own blinding and its own tally.
    min_rows : int
        The party declines if fewer patients can be used.
    row_counts : RowCounts or None
        If given, the rows that enter the summary are also counted in it.

    Raises
    ------
    PartyError
        If the rows or the model cannot be used. Its flag says why.
    """
    size = recipe.features
    # Under a fixed seed, a loader that splits its rows at random gives the same summary when asked again.
    with seeded(secret.seed("data")):
        device = resolve_device(recipe.device)
        data = load()
        batches = join_batches(read_batches(data, recipe.keys, recipe.batch_size), size, device)
        first = next(batches, None)
        if first is None:
            raise PartyError(Flag.NO_ROWS, "The data has no rows.")
        features = Features(network_of(recipe), secret.seed("weights"), first.rows, size, secret.key("sketch"), device)
        new_columns = partial(label_columns, first.labels, recipe.task, features.gradients.outputs)
        columns = new_columns()
        unpadded = padding_matters(data, recipe, features)

        def read() -> Iterator[Batch]:
            parts = unpadded_rows(data, recipe) if unpadded else read_batches(data, recipe.keys, recipe.batch_size)
            return join_batches(parts, size, device)

        def new_sums() -> Sums:
            if row_counts is not None:
                row_counts.start(data)
            return Sums(features, new_columns(), RunningGram(size, device), Tally(secret, period), row_counts)

        # A loader may be slow to read. Without ids its rows are mostly all different, and then one reading will do.
        sums = None if in_memory(data) or first.patients is not None else new_sums()
        census = Census(columns.has_classes)
        for batch in read() if unpadded else chain([first], batches):
            census.add(batch, columns.keys(batch.labels))
            if sums is not None:
                sums.add(batch, Weights())
        weights = census.weights()
        if sums is None or not weights.all_one:
            sums = new_sums()
            for batch in read():
                sums.add(batch, weights)
    if sums.seen != census.rows:
        raise PartyError(
            Flag.RANDOM_ROWS, f"The data had {census.rows:,} rows when it was first read, and then {sums.seen:,}."
        )

    tally = sums.tally
    patients = math.floor(tally.patients + ROUNDING)
    check_patient_count(patients, tally.rows, sums.seen, min_rows)
    classes, order = sums.columns.finish()
    blinded = sums.gram.blinded(order, secret.key(f"blinding/{period}"))
    if patients != tally.rows:  # a sum of weights is not exactly whole
        blinded *= patients / tally.patients
        blinded[size, size] = patients
    _check_gradients(blinded, size)
    _make_constant(blinded, size, sums.columns.rare())
    recipe_hash = _fingerprint(features.gradients.net, secret, period)
    return Summary(pack(blinded), size, len(order), classes, recipe_hash, tally.cells(), Source.of(tally, data))


def _check_gradients(gram: Tensor, features: int) -> None:
    """Raise PartyError if the Gram matrix of [F | 1 | Y] shows that the gradients overflowed or are all zero."""
    squares = gram.diagonal()
    if not squares.isfinite().all():
        raise PartyError(Flag.NOT_FINITE, "The model's gradients are not finite. Are the inputs scaled?")
    if not squares[:features].any():
        raise PartyError(Flag.BAD_MODEL, "The gradient of the model's first output is zero on every row.")


def _make_constant(gram: Tensor, features: int, values: Mapping[int, float]) -> None:
    """Rewrite the Gram matrix of [F | 1 | Y] as if each label column in `values` had that value in every row.

    Such a column is a multiple of the column of ones, and so are its sums of products.
    """
    ones = features
    for label, value in values.items():
        column = ones + 1 + label
        gram[column] = value * gram[ones]
        gram[:, column] = value * gram[:, ones]


def _fingerprint(net: nn.Module, secret: Secret, period: str) -> str:
    """A keyed hash of the layers and weights, so the server can compare recipes without learning them.

    Only the weights' signs are hashed: their last digits may differ between processors.
    """
    layers = [type(layer).__name__ for layer in net.modules() if not any(layer.children())]
    described = repr(layers) + getattr(net, "drdv_recipe", "")  # a kernel's or a schema's settings
    digest = hmac.new(secret.key(f"recipe/{period}"), described.encode(), "sha256")
    for weight in net.parameters():
        layout = repr((tuple(weight.shape), weight.requires_grad))
        signs = (weight > 0).cpu().numpy()
        digest.update(layout.encode())
        digest.update(np.packbits(signs).tobytes())
    return digest.hexdigest()
