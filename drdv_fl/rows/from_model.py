"""Deviations straight from a network or a kernel, exactly or through features."""

from typing import Any

import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import FEATURES, Task
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource
from drdv_fl.features.ntk import ntk
from drdv_fl.features.sketch import Features
from drdv_fl.methods.gradients.party.gram import RunningGram
from drdv_fl.methods.gradients.party.joining import rows_at_once
from drdv_fl.methods.gradients.party.summarise import network_of
from drdv_fl.methods.recipe import BATCH_ROWS, Recipe
from drdv_fl.numerics.arrays import HOST, Device, concatenated, like, resolve_device, sent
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
    X, y
        The rows and their labels. Floats are values, and other labels classes, unless `task` says otherwise.
    ridge : float or None
        By default, a tenth of the kernel's mean diagonal.
    features : int or None
        The size of a sketch that stands in for the kernel. Time is then linear in the rows, and memory does not grow
        with them. By default the kernel is exact up to 5,000 rows, and sketched with 1,024 features beyond.
    """
    rows, device = Inputs.of(X), resolve_device(device)
    recipe = Recipe(model, task=task, features=features or FEATURES)
    model = network_of(recipe)
    check_ridge(ridge or 0)
    if not 0 < len(rows) == len(y):
        raise InputError(f"X needs at least one row, and y a label for each. Got {len(rows):,} and {len(y):,}.")
    labels, members = label_matrix(y, task).to(device), None if groups is None else grouped(groups, len(rows))
    parts = None if members is None else list(members.values())

    if features is None and len(rows) <= EXACT_ROWS:
        on_device = rows.map(lambda tensor: tensor.to(device))
        if isinstance(model, Kernel):
            kernel = model(on_device.tensors[0], device=device)
        else:
            kernel = ntk(model, on_device, seed=seed, device=device)
        found = deviations(kernel, labels, _chosen(ridge, kernel.trace() / len(rows)), parts)
    else:
        sketch = Features(model, seed, rows, recipe.features, str(seed).encode(), device)
        running = RunningGram(recipe.features, device)
        step = max(BATCH_ROWS, rows_at_once(rows, recipe.features, device))

        def of_rows(some: Tensor) -> Tensor:
            return concatenated([sketch(rows[batch]) for batch in some.split(step)])

        for some in torch.arange(len(rows), device=HOST).split(step):
            running.add(of_rows(some), labels[sent(some, device)])
        gram = running.whole()
        if not 0 < (size := gram.diagonal()[: recipe.features].sum() / len(rows)) < torch.inf:
            raise InputError("The gradient of the model's first output is zero on every row, or not finite.")
        found = from_spectrum(Spectrum.of_features(of_rows, gram, labels), _chosen(ridge, size), parts)
    return like(found, X) if members is None else dict(zip(members, found.tolist(), strict=True))


def _chosen(ridge: float | None, diagonal: Tensor) -> float:
    return RIDGE_PER_DIAGONAL * float(diagonal) if ridge is None else ridge
