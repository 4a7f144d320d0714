"""The exact empirical neural tangent kernel."""

from typing import Any

import torch
from torch import Tensor

from drdv_fl.arrays import Device, as_tensor, like, resolve_device
from drdv_fl.errors import InputError
from drdv_fl.features.factored import Outer, flat
from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.model import ModelSource, check_model_source

BATCH_ROWS = 1024


def ntk(net: ModelSource, X: Any, *, seed: int = 0, device: Device = "auto") -> Any:
    """The exact empirical NTK: K_ij is the inner product of rows i's and j's gradients of the first output.

    Parameters
    ----------
    net : torch.nn.Module or callable
        An instance keeps its weights; a factory is called under `seed`. It runs in evaluation mode, as a copy.
    X : array of shape (n, ...)
        The input rows.

    Returns
    -------
    array of shape (n, n)
        In float64; a tensor if `X` is one, else a NumPy array.
    """
    check_model_source(net)
    rows, device = as_tensor(X, "X"), resolve_device(device)
    if rows.ndim == 0 or len(rows) == 0:
        raise InputError(f"X must hold at least one row, got shape {tuple(rows.shape)}.")
    gradients = RowGradients(net, seed, rows, device)
    chunks = [chunk for batch in rows.split(BATCH_ROWS) for chunk in gradients(batch)]

    kernel = torch.zeros(len(rows), len(rows), dtype=torch.float64, device=device)
    for name in gradients.parameters:
        parts = [chunk.pop(name) for chunk in chunks]
        if all(isinstance(part, Outer) for part in parts):
            left, right = (_joined(list(factor)) for factor in zip(*parts, strict=True))
            kernel.addcmul_(left @ left.T, right @ right.T)
        else:
            formed = _joined([flat(part) for part in parts])
            kernel.addmm_(formed, formed.T)
    if not kernel.diagonal().isfinite().all():
        raise InputError("The model's gradients on X hold NaN or infinite values.")
    return like(kernel, X)


def _joined(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts).double()
