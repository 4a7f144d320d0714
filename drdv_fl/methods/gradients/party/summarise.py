"""Streaming a party's rows into its summary."""

import hmac
from collections.abc import Callable
from itertools import chain
from typing import Any, cast

import numpy as np
from torch import nn

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MIN_ROWS
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource
from drdv_fl.features.sketch import Features
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.party.gram import RunningGram
from drdv_fl.methods.gradients.party.joining import joined
from drdv_fl.methods.gradients.summary import Summary, pack
from drdv_fl.methods.recipe import Recipe
from drdv_fl.methods.registry import is_bagged
from drdv_fl.numerics.arrays import resolve_device, sent
from drdv_fl.numerics.randomness import seeded
from drdv_fl.outcomes.labels import check_row_count, label_columns
from drdv_fl.patients.batches import read_batches
from drdv_fl.patients.tally import Census, Tally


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
    census: Census | None = None,
) -> Summary:
    """The blinded summary of the rows that `load` returns. Memory does not grow with their number.

    The rows in it are also counted in `census`.
    """
    # Under a fixed seed, a loader that augments or splits at random gives the same summary when asked again.
    with seeded(secret.seed("data")):
        device, size = resolve_device(recipe.device), recipe.features
        batches = joined(read_batches(load(), recipe.inputs, recipe.target, recipe.batch_size), size, device)
        if (first := next(batches, None)) is None:
            raise PartyError(Flag.NO_ROWS, "The data has no rows.")
        features = Features(network_of(recipe), secret.seed("weights"), first[0], size, secret.key("sketch"), device)
        columns = label_columns(first[1], recipe.task, features.gradients.outputs)
        gram, tally, seen = RunningGram(size, device), Tally(secret, period), 0
        for rows, labels in chain([first], batches):
            # A row's marks wait with it, so that a withheld row is not counted either.
            counters = [counter for counter in (tally, census) if counter]
            marks = [counter.marks(rows.tensors, labels) for counter in counters]
            (phi, *marks), admitted = columns.admit([features(rows), *marks], labels)
            gram.add(phi, sent(admitted, device))
            for counter, found in zip(counters, marks, strict=True):
                counter.add(found)
            seen += len(rows)

    check_row_count(int(tally.counts.sum()), seen, min_rows)
    classes, kept = columns.finish()
    blinded = gram.blinded(kept, secret.key(f"blinding/{period}"))
    if not blinded.diagonal().isfinite().all():
        raise PartyError(Flag.NOT_FINITE, "The model's gradients are not finite. Are the inputs scaled?")
    if not blinded.diagonal()[:size].any():
        raise PartyError(Flag.BAD_MODEL, "The gradient of the model's first output is zero on every row.")
    for column, usual in columns.rare().items():
        blinded[size + 1 + column] = usual * blinded[size]
        blinded[:, size + 1 + column] = usual * blinded[:, size]
    recipe_hash = _fingerprint(features.gradients.net, secret, period)
    return Summary(pack(blinded), size, len(kept), classes, recipe_hash, tally.cells())


def _fingerprint(net: nn.Module, secret: Secret, period: str) -> str:
    """A keyed hash of the layers and weights, so the server can compare recipes without learning them.

    Only the weights' signs are hashed: their last digits may differ between processors.
    """
    layers = [type(layer).__name__ for layer in net.modules() if not any(layer.children())]
    described = repr(layers) + getattr(net, "drdv_recipe", "")  # a kernel's or a schema's settings
    digest = hmac.new(secret.key(f"recipe/{period}"), described.encode(), "sha256")
    for weight in net.parameters():
        digest.update(repr((tuple(weight.shape), weight.requires_grad)).encode())
        digest.update(np.packbits((weight > 0).cpu().numpy()).tobytes())
    return digest.hexdigest()
