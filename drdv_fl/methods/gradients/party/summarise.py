"""Streaming a party's rows into its summary."""

import hmac
import math
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from torch import Tensor, nn

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MIN_ROWS
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.party.collation import unpadded_rows
from drdv_fl.methods.gradients.party.encoders import encoder_for
from drdv_fl.methods.gradients.party.gram import RunningGram
from drdv_fl.methods.gradients.party.joining import join_batches
from drdv_fl.methods.gradients.party.sums import Sums
from drdv_fl.methods.gradients.summary import Summary, pack
from drdv_fl.methods.recipe import Recipe
from drdv_fl.numerics.arrays import resolve_device
from drdv_fl.numerics.randomness import seeded
from drdv_fl.outcomes.labels import check_patient_count
from drdv_fl.patients.batches import Batch, in_memory, read_batches
from drdv_fl.patients.census import ROUNDING, Census, Weights
from drdv_fl.patients.changes import RowCounts
from drdv_fl.patients.forms import training_rows
from drdv_fl.patients.tally import Tally
from drdv_fl.replies.content import Source
from drdv_fl.tables.arrays import task_of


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
        Returns the rows, in any form that `training_rows` takes.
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
    # Under a fixed seed, a loader that splits its rows at random gives the same summary when asked again.
    with seeded(secret.seed("data")):
        data = load()
        sums = _add_up(data, recipe, secret, period, row_counts)

    size = sums.encoder.size
    tally = sums.tally
    patients = math.floor(tally.patients + ROUNDING)
    check_patient_count(patients, tally.rows, sums.seen, min_rows)
    classes, order = sums.columns.finish()
    blinded = sums.gram.blinded(order, secret.key(f"blinding/{period}"))
    if patients != tally.rows or sums.columns.outcome:  # a sum of weights is not exactly whole
        blinded *= patients / tally.patients
        blinded[size, size] = patients
    _check_gradients(blinded, size)
    _make_constant(blinded, size, sums.columns.rare())
    recipe_hash = _fingerprint(sums.encoder.net, secret, period)
    source = Source.of(tally, data)
    return Summary(pack(blinded), size, len(order), classes, recipe_hash, tally.cells(), source, sums.columns.outcome)


def _add_up(loaded: Any, recipe: Recipe, secret: Secret, period: str, row_counts: RowCounts | None) -> Sums:
    """Count the patients, and add up their rows with the weights that follow."""
    device = resolve_device(recipe.device)
    data = training_rows(loaded)
    batches = join_batches(read_batches(data, recipe.keys, recipe.batch_size), recipe.features, device)
    first = next(batches, None)
    if first is None:
        raise PartyError(Flag.NO_ROWS, "The data has no rows.")
    encoder = encoder_for(first, recipe, task_of(loaded, recipe.task), secret, device)
    columns = encoder.new_columns()
    alone = encoder.reads_rows_alone(data, recipe)

    def read() -> Iterable[Batch]:
        parts = unpadded_rows(data, recipe) if alone else read_batches(data, recipe.keys, recipe.batch_size)
        return encoder.prepared(join_batches(parts, recipe.features, device))

    def new_sums() -> Sums:
        if row_counts is not None:
            row_counts.start(loaded)
        gram = RunningGram(encoder.size, device)
        return Sums(encoder, encoder.new_columns(), gram, Tally(secret, period), row_counts)

    # A loader may be slow to read. Without ids its rows are mostly all different, and then one reading will do.
    sums = None if in_memory(data) or first.patients is not None or columns.needs_all else new_sums()
    census = Census(columns.has_classes)
    all_labels = []
    for batch in read() if alone else encoder.prepared(chain([first], batches)):
        census.add(batch, columns.keys(batch.labels))
        if columns.needs_all:
            all_labels.append(batch.labels.copy())
        if sums is not None:
            sums.add(batch, Weights())
    if not census.rows:
        raise PartyError(Flag.NO_ROWS, "No row has a label.")
    weights = census.weights()
    if sums is not None and weights.all_one:
        return sums

    sums = new_sums()
    if columns.needs_all:
        sums.columns.settle(np.concatenate(all_labels), census.of_every_row(weights))
    for batch in read():
        sums.add(batch, weights)
    if sums.seen != census.rows:
        raise PartyError(
            Flag.RANDOM_ROWS, f"The data had {census.rows:,} rows when it was first read, and then {sums.seen:,}."
        )
    return sums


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

    Only the weights' signs are hashed: their last digits may differ between processors. Those that were drawn from the
    secret need no hash of their own.
    """
    layers = [type(layer).__name__ for layer in net.modules() if not any(layer.children())]
    described = repr(layers) + getattr(net, "drdv_recipe", "")  # a kernel's or a schema's settings
    digest = hmac.new(secret.key(f"recipe/{period}"), described.encode(), "sha256")
    drawn = getattr(net, "drdv_drawn", ())
    for name, weight in net.named_parameters():
        layout = repr((tuple(weight.shape), weight.requires_grad))
        digest.update(layout.encode())
        if name not in drawn:
            digest.update(np.packbits((weight > 0).cpu().numpy()).tobytes())
    return digest.hexdigest()
