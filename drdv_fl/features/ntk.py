"""The exact empirical neural tangent kernel (Jacot, Gabriel and Hongler, NeurIPS 2018)."""

from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import check_kernel_rows
from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import ModelSource, check_model_source
from drdv_fl.features.terms import Dense, Gradient, Outer, dense_gradient
from drdv_fl.numerics.arrays import Device, as_given_type, resolve_device, slices

MAX_DENSE_VALUES = 2**29
STRIP_COLUMNS = 2**13  # dense gradients are widened to float64 this many columns at a time
CPU_BLOCK_VALUES = 2**19  # a CPU updates this many entries of the kernel at a time
CUDA_BLOCK_FACTOR = 2**9  # and a card this many times more


def ntk(net: ModelSource, X: Any, *, seed: int = 0, device: Device = "auto") -> Any:
    """The exact empirical NTK: K_ij is the inner product of rows i's and j's gradients of the first output.

    Parameters
    ----------
    net : torch.nn.Module or callable
        An instance keeps its weights; a factory is called under `seed`. It runs in evaluation mode, as a copy.
    X : array of shape (n, ...), or a tuple or dict of such arrays
        At most 20,000 input rows.
    seed : int
        The seed of a factory's weights.
    device : str or torch.device
        Where to compute. By default, on CUDA if there is a card.

    Returns
    -------
    array of shape (n, n)
        In float64; a tensor if `X` holds tensors, else a NumPy array.
    """
    check_model_source(net)
    rows = Inputs.of(X)
    device = resolve_device(device)
    check_kernel_rows(len(rows))
    gradients = RowGradients(net, seed, rows, device)
    chunks = gradients.map(partial(_stored_form, gradients.parameters, len(rows)), rows)

    # The kernel is a sum over the parameters. Each one's gradients are freed once they are added.
    kernel = torch.zeros(len(rows), len(rows), dtype=torch.float64, device=gradients.device)
    for name, parameter in gradients.parameters.items():
        parts = [(count, chunk.pop(name)) for count, chunk in chunks]
        if all(_is_one_product(gradient) for _, gradient in parts):
            _add_factored(kernel, [cast(Outer, gradient[0]) for _, gradient in parts])
        else:
            _add_dense(kernel, torch.cat([dense_gradient(gradient, count, parameter) for count, gradient in parts]))

    if not kernel.diagonal().isfinite().all():
        raise InputError("The model's gradients on X hold NaN or infinite values. Are the inputs scaled?")
    if not kernel.diagonal().any():
        raise InputError("The gradient of the model's first output is zero on every row.")
    return as_given_type(kernel, rows.tensors if isinstance(X, Inputs) else X)


def _is_one_product(gradient: Gradient) -> bool:
    return len(gradient) == 1 and isinstance(gradient[0], Outer) and gradient[0].positions == 1


def _stored_form(
    parameters: Mapping[str, Tensor], all_rows: int, chunk_rows: int, chunk: dict[str, Gradient]
) -> tuple[int, dict[str, Gradient]]:
    """A chunk's number of rows, and its gradients with all but single outer products multiplied out."""
    dense_names = [name for name in parameters if not _is_one_product(chunk[name])]
    entries = sum(parameters[name].numel() for name in dense_names)
    if all_rows * entries > MAX_DENSE_VALUES:
        raise InputError(
            f"The exact kernel would hold {entries:,} gradients for each of {all_rows:,} rows, and the limit is "
            f"{MAX_DENSE_VALUES:,} in all. Use fewer rows, or row_deviation with features=."
        )
    stored = dict(chunk)
    for name in dense_names:
        stored[name] = [Dense(dense_gradient(chunk[name], chunk_rows, parameters[name]))]
    return chunk_rows, stored


def _add_factored(kernel: Tensor, chunks: list[Outer]) -> None:
    """Add a weight's part to `kernel` without multiplying its gradients out, since <a b', c d'> = <a, c> <b, d>."""
    left = torch.cat([chunk.left for chunk in chunks])[:, 0].double()  # (n, out)
    right = torch.cat([chunk.right for chunk in chunks])[:, 0].double()  # (n, in)
    block_rows = CPU_BLOCK_VALUES // len(kernel)
    if kernel.is_cuda:
        block_rows *= CUDA_BLOCK_FACTOR
    for block in slices(len(kernel), 1 + block_rows):
        kernel[block].addcmul_(left[block] @ left.T, right[block] @ right.T)


def _add_dense(kernel: Tensor, jacobian: Tensor) -> None:
    """Add J J' to `kernel`, for one parameter's gradients J of shape (n, entries)."""
    for strip in jacobian.split(STRIP_COLUMNS, dim=1):
        widened = strip.double()
        kernel.addmm_(widened, widened.T)
