"""Deviations straight from a network or a kernel, exactly or through features."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import FEATURES, Task
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource
from drdv_fl.features.ntk import ntk
from drdv_fl.features.sketch import Features
from drdv_fl.methods.gradients.party.encoders import network_of
from drdv_fl.methods.gradients.party.gram import RunningGram
from drdv_fl.methods.gradients.party.joining import rows_at_once
from drdv_fl.methods.recipe import BATCH_ROWS, Recipe
from drdv_fl.numerics.arrays import HOST, Device, as_given_type, concatenated, resolve_device, to_device
from drdv_fl.outcomes.labels import label_matrix
from drdv_fl.rows.arguments import check_ridge, grouped
from drdv_fl.rows.deviation import RIDGE_PER_DIAGONAL, deviations, from_spectrum
from drdv_fl.rows.spectrum import Spectrum

EXACT_ROWS = 5000


def row_deviation(
    model: ModelSource | Kernel,
    X: Any,
    y: Any,
    ridge: float | None = None,
    *,
    groups: Any = None,
    features: int | None = None,
    task: Task | None = None,
    seed: int = 0,
    device: Device = "auto",
) -> Any:
    """`model_deviation` for a network's empirical NTK, or for a `Kernel`.

    Parameters
    ----------
    model : torch.nn.Module, callable or Kernel
        An instance is valued at the weights it has, so at any step of training. A factory is called under `seed`.
    X : array of shape (n, ...), or a tuple or dict of such arrays
        The input rows.
    y : array of shape (n,) or (n, outputs)
        Their labels.
    ridge : float or None
        By default, a tenth of the kernel's mean diagonal.
    groups : array of shape (n,) or None
        Each row's group, to leave out whole groups instead.
    features : int or None
        The size of a sketch that stands in for the kernel. Time is then linear in the rows, and memory does not grow
        with them. By default the kernel is exact up to 5,000 rows, and sketched with 1,024 features beyond.
    task : "regression", "classification" or None
        By default, float labels are numbers to predict, and all others are classes.
    seed : int
        The seed of a factory's weights and of the sketch.
    device : str or torch.device
        Where to compute. By default, on CUDA if there is a card.

    Returns
    -------
    array of shape (n,), or dict
        Each row's deviation; a tensor if `X` holds tensors, else a NumPy array. With `groups`, each group's.
    """
    rows = Inputs.of(X)
    device = resolve_device(device)
    recipe = Recipe(model, task=task, features=features or FEATURES)
    model = network_of(recipe)
    check_ridge(ridge or 0)
    if not 0 < len(rows) == len(y):
        raise InputError(f"X needs at least one row, and y a label for each. Got {len(rows):,} and {len(y):,}.")
    labels = label_matrix(y, task).to(device)
    members = None if groups is None else grouped(groups, len(rows))
    positions = None if members is None else list(members.values())

    if features is None and len(rows) <= EXACT_ROWS:
        kernel = _exact_kernel(model, rows, seed, device)
        ridge = _ridge_or_default(ridge, kernel.trace() / len(rows))
        found = deviations(kernel, labels, ridge, positions)
    else:
        sketch = Features(model, seed, rows, recipe.features, str(seed).encode(), device)
        found = _sketched_deviations(sketch, recipe.features, rows, labels, ridge, positions)
    if members is None:
        return as_given_type(found, X)
    return dict(zip(members, found.tolist(), strict=True))


def _exact_kernel(model: ModelSource | Kernel, rows: Inputs, seed: int, device: torch.device) -> Tensor:
    on_device = rows.map(lambda tensor: tensor.to(device))
    if isinstance(model, Kernel):
        return cast(Tensor, model(on_device.tensors[0], device=device))
    return cast(Tensor, ntk(model, on_device, seed=seed, device=device))


def _sketched_deviations(
    sketch: Features, size: int, rows: Inputs, labels: Tensor, ridge: float | None, groups: Sequence[Tensor] | None
) -> Tensor:
    """The deviations under the kernel F F' of `size` features F, which are never all in memory.

    One pass over the rows adds up F' F, and a second computes each row's features again.
    """
    device = labels.device
    batch_rows = max(BATCH_ROWS, rows_at_once(rows, size, device))

    def features_at(positions: Tensor) -> Tensor:
        return concatenated([sketch(rows[batch]) for batch in positions.split(batch_rows)])

    running = RunningGram(size, device)
    for batch in torch.arange(len(rows), device=HOST).split(batch_rows):
        running.add(features_at(batch), labels[to_device(batch, device)])
    gram = running.whole()
    mean_diagonal = gram.diagonal()[:size].sum() / len(rows)  # F' F and F F' have the same trace
    if not 0 < mean_diagonal < torch.inf:
        raise InputError("The gradient of the model's first output is zero on every row, or not finite.")
    spectrum = Spectrum.of_features(features_at, gram, labels)
    return from_spectrum(spectrum, _ridge_or_default(ridge, mean_diagonal), groups)


def _ridge_or_default(ridge: float | None, mean_diagonal: Tensor) -> float:
    return RIDGE_PER_DIAGONAL * float(mean_diagonal) if ridge is None else ridge
