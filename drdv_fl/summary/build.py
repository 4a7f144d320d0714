"""Streaming a party's rows into its summary."""

import hmac
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, cast, get_args

import numpy as np
from torch import nn

from drdv_fl.arrays import Device, resolve_device, sent
from drdv_fl.errors import InputError, PartyError
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource, check_model_source, is_bagged
from drdv_fl.features.sketch import Features
from drdv_fl.flags import Flag
from drdv_fl.identity.secret import Secret
from drdv_fl.limits import FEATURES, MAX_FEATURES, MIN_FEATURES, MIN_ROWS, Task
from drdv_fl.randomness import seeded
from drdv_fl.summary.batches import Keys, read_batches
from drdv_fl.summary.gram import RunningGram
from drdv_fl.summary.joining import joined
from drdv_fl.summary.labels import check_row_count, label_columns
from drdv_fl.summary.summary import Summary, pack
from drdv_fl.summary.tally import Census, Tally

BATCH_ROWS = 512


@dataclass(frozen=True)
class Recipe:
    """How the parties turn their data into features and label columns."""

    model: Any  # a network, its factory, a kernel, or a bagged model
    inputs: Keys = None
    target: str | None = None
    task: Task | None = None
    features: int = FEATURES
    batch_size: int = BATCH_ROWS
    device: Device = "auto"

    def __post_init__(self) -> None:
        if not is_bagged(self.model):
            check_model_source(self.model)
        if self.task not in (None, *get_args(Task)):
            raise InputError(f"task must be 'regression' or 'classification', got {self.task!r}.")
        if not MIN_FEATURES <= self.features <= MAX_FEATURES:
            raise InputError(f"features must be from {MIN_FEATURES} to {MAX_FEATURES}, got {self.features}.")
        if self.batch_size < 1:
            raise InputError(f"batch_size must be at least 1, got {self.batch_size}.")

    @property
    def network(self) -> ModelSource | Kernel:
        if is_bagged(self.model):
            raise PartyError(Flag.BAD_MODEL, "A bagged model has no gradients. The server must use DataOOBStrategy.")
        return cast(ModelSource | Kernel, self.model)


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
        features = Features(recipe.network, secret.seed("weights"), first[0], size, secret.key("sketch"), device)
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
