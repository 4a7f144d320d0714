"""Streaming a party's rows into its summary."""

import hmac
import logging
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.arrays import Device, resolve_device
from drdv_fl.errors import InputError, PartyError
from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.model import ModelSource, check_model_source
from drdv_fl.features.sketch import Sketch
from drdv_fl.flags import Flag
from drdv_fl.identity.secret import Secret
from drdv_fl.limits import FEATURES, MAX_FEATURES, MIN_CLASS_ROWS, MIN_FEATURES, MIN_ROWS, TALLY_CELLS
from drdv_fl.randomness import seeded
from drdv_fl.summary.batches import read_batches
from drdv_fl.summary.blinding import blind
from drdv_fl.summary.labels import Task, label_columns
from drdv_fl.summary.summary import Summary, pack
from drdv_fl.summary.tally import labelled_marks, marks, tally

log = logging.getLogger("drdv_fl")

BATCH_ROWS = 512
STRIP_COLUMNS = 128


@dataclass(frozen=True)
class Recipe:
    """How the parties turn their data into features and label columns."""

    model: ModelSource
    inputs: str | None = None
    target: str | None = None
    task: Task | None = None
    features: int = FEATURES
    batch_size: int = BATCH_ROWS
    device: Device = "auto"

    def __post_init__(self) -> None:
        check_model_source(self.model)
        if self.task not in (None, *get_args(Task)):
            raise InputError(f"task must be 'regression' or 'classification', got {self.task!r}.")
        if not MIN_FEATURES <= self.features <= MAX_FEATURES:
            raise InputError(f"features must be from {MIN_FEATURES} to {MAX_FEATURES}, got {self.features}.")
        if self.batch_size < 1:
            raise InputError(f"batch_size must be at least 1, got {self.batch_size}.")


def summarise(
    load: Callable[[], Any], recipe: Recipe, secret: Secret, period: str, min_rows: int = MIN_ROWS
) -> Summary:
    """The blinded summary of the rows that `load` returns. Memory does not grow with their number."""
    return summarise_with_census(load, recipe, secret, period, min_rows, b"")[0]


def summarise_with_census(
    load: Callable[[], Any], recipe: Recipe, secret: Secret, period: str, min_rows: int, census_key: bytes
) -> tuple[Summary, NDArray[np.int64]]:
    """Also how many of the summary's rows have each mark under `census_key`, labels included. That never leaves."""
    # Under a fixed seed, a loader that augments or splits at random gives the same summary when asked again.
    with seeded(secret.seed("data")):
        batches = read_batches(load(), recipe.inputs, recipe.target, recipe.batch_size)
        if (first := next(batches, None)) is None:
            raise PartyError(Flag.NO_ROWS, "The data has no rows.")
        device = resolve_device(recipe.device)
        gradients = RowGradients(recipe.model, secret.seed("weights"), first[0], device)
        sketch = Sketch(gradients.parameters, recipe.features, secret.key("sketch"))
        columns = label_columns(first[1], recipe.task, gradients.outputs)

        gram = torch.zeros(0, 0, dtype=torch.float64, device=device)
        counts, census = torch.zeros(2, 2 * TALLY_CELLS, dtype=torch.int64, device=device)
        tally_key, seen = secret.key(f"tally/{period}"), 0
        for rows, labels in chain([first], batches):
            features = torch.cat([sketch(chunk) for chunk in gradients(rows)])
            # The marks ride along as two last columns, so that a withheld row is not counted either.
            both = torch.stack([marks(rows, tally_key), labelled_marks(rows, labels, census_key)], dim=1)
            marked, admitted = columns.admit(torch.cat([features.double(), both.to(gram)], dim=1), labels)
            gram = _accumulate(gram, marked[:, :-2], admitted)
            for total, column in zip((counts, census), marked[:, -2:].long().T, strict=True):
                total.index_add_(0, column, torch.ones_like(column))
            seen += len(rows)

    gram = gram.tril() + gram.tril(-1).T
    size, used = recipe.features, int(gram[recipe.features, recipe.features])
    if used < max(min_rows, 1):
        raise PartyError(
            Flag.TOO_FEW_ROWS,
            f"Only {used} of {seen} rows can be used, and a summary needs {min_rows}. "
            f"Classes of fewer than {MIN_CLASS_ROWS} rows do not count.",
        )
    if used < seen:
        log.info("Withholding %d rows, whose classes have fewer than %d rows.", seen - used, MIN_CLASS_ROWS)
    if not gram.isfinite().all():
        raise PartyError(Flag.NOT_FINITE, "The model's gradients are not finite. Are the inputs scaled?")
    if not gram.diagonal()[:size].any():
        raise PartyError(Flag.BAD_MODEL, "The gradient of the model's first output is zero on every row.")

    classes, kept = columns.finish()
    order = [*range(size + 1), *(size + 1 + position for position in kept)]
    blinded = blind(gram[order][:, order], size, secret.key(f"blinding/{period}"))
    summary = Summary(
        pack(blinded), size, len(kept), classes, _fingerprint(gradients.net, secret, period), tally(counts)
    )
    return summary, census.cpu().numpy()


def _accumulate(gram: Tensor, features: Tensor, labels: Tensor) -> Tensor:
    """Add the rows [features | 1 | labels] to the lower triangle of `gram`, which grows when a new class appears."""
    block = torch.cat([features, labels.new_ones(len(labels), 1), labels], dim=1)
    if new := block.shape[1] - len(gram):
        gram = nn.functional.pad(gram, (0, new, 0, new))
    # torch has no symmetric product. Strips that stop at the diagonal skip nearly half of the work.
    for start in range(0, len(gram), STRIP_COLUMNS):
        end = start + STRIP_COLUMNS
        gram[start:end, :end].addmm_(block[:, start:end].T, block[:, :end])
    return gram


def _fingerprint(net: nn.Module, secret: Secret, period: str) -> str:
    """A keyed hash of the layers and weights, so the server can compare recipes without learning them.

    Only the weights' signs are hashed: their last digits may differ between processors.
    """
    layers = [type(layer).__name__ for layer in net.modules() if not any(layer.children())]
    digest = hmac.new(secret.key(f"recipe/{period}"), repr(layers).encode(), "sha256")
    for weight in net.parameters():
        digest.update(repr((tuple(weight.shape), weight.requires_grad)).encode())
        digest.update(np.packbits((weight > 0).cpu().numpy()).tobytes())
    return digest.hexdigest()
