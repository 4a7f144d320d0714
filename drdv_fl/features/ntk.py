"""The exact empirical neural tangent kernel."""

from typing import Any

import torch

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import check_kernel_rows
from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import ModelSource, check_model_source
from drdv_fl.features.terms import Formed, Gradient, Outer, formed
from drdv_fl.numerics.arrays import Device, like, resolve_device

MAX_FORMED_VALUES = 2**29
STRIP = 2**13


def ntk(net: ModelSource, X: Any, *, seed: int = 0, device: Device = "auto") -> Any:
    """The exact empirical NTK: K_ij is the inner product of rows i's and j's gradients of the first output.

    Parameters
    ----------
    net : torch.nn.Module or callable
        An instance keeps its weights; a factory is called under `seed`. It runs in evaluation mode, as a copy.
    X : array of shape (n, ...), or a tuple or dict of such arrays
        The input rows.

    Returns
    -------
    array of shape (n, n)
        In float64; a tensor if `X` holds tensors, else a NumPy array.
    """
    check_model_source(net)
    rows, device = Inputs.of(X), resolve_device(device)
    check_kernel_rows(len(rows))
    gradients = RowGradients(net, seed, rows, device)

    def kept(count: int, chunk: dict[str, Gradient]) -> tuple[int, dict[str, Gradient]]:
        whole = {name: p for name, p in gradients.parameters.items() if not _is_one_product(chunk[name])}
        if len(rows) * (size := sum(p.numel() for p in whole.values())) > MAX_FORMED_VALUES:
            raise InputError(
                f"The exact kernel would hold {size:,} gradients for each of {len(rows):,} rows, and the limit is "
                f"{MAX_FORMED_VALUES:,} in all. Use fewer rows, or row_deviation with features=."
            )
        return count, chunk | {name: [Formed(formed(chunk[name], count, p))] for name, p in whole.items()}

    chunks = gradients.map(kept, rows)
    kernel = torch.zeros(len(rows), len(rows), dtype=torch.float64, device=gradients.device)
    for name, parameter in gradients.parameters.items():
        parts = [(count, chunk.pop(name)) for count, chunk in chunks]
        if all(_is_one_product(gradient) for _, gradient in parts):
            factors = zip(*(vars(gradient[0]).values() for _, gradient in parts), strict=True)
            left, right = (torch.cat(factor)[:, 0].double() for factor in factors)
            for start in range(0, len(rows), step := 1 + 2**19 // len(rows) * (2**9 if kernel.is_cuda else 1)):
                some = slice(start, start + step)
                kernel[some].addcmul_(left[some] @ left.T, right[some] @ right.T)
        else:
            for strip in torch.cat([formed(x, count, parameter) for count, x in parts]).split(STRIP, dim=1):
                kernel.addmm_(wide := strip.double(), wide.T)
    if not kernel.diagonal().isfinite().all():
        raise InputError("The model's gradients on X hold NaN or infinite values. Are the inputs scaled?")
    if not kernel.diagonal().any():
        raise InputError("The gradient of the model's first output is zero on every row.")
    return like(kernel, rows.tensors if isinstance(X, Inputs) else X)


def _is_one_product(gradient: Gradient) -> bool:
    return len(gradient) == 1 and isinstance(gradient[0], Outer) and gradient[0].positions == 1
