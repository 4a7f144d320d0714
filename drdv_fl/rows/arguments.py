"""The checks that the functions on single rows share."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import Device, as_finite
from drdv_fl.rows.spectrum import ROUNDING

BLOCK = 256


def checked_kernel(K: Any, device: Device) -> Tensor:
    kernel = as_finite(K, "K", device)
    if kernel.ndim != 2 or not 0 < len(kernel) == kernel.shape[1]:
        raise InputError(f"K must be (n, n), got {tuple(kernel.shape)}.")
    # In strips, since reading a whole transposed matrix is slow.
    gaps = [(kernel[i : i + BLOCK, i:] - kernel[i:, i : i + BLOCK].T).norm() for i in range(0, len(kernel), BLOCK)]
    if torch.stack(gaps).norm() > ROUNDING * kernel.norm():
        raise InputError("K must be symmetric.")
    return kernel


def checked_problem(K: Any, Y: Any, ridge: float, device: Device) -> tuple[Tensor, Tensor]:
    """The kernel, and the labels as (n, outputs)."""
    kernel, labels = checked_kernel(K, device), as_finite(Y, "Y", device)
    if labels.ndim not in (1, 2) or not labels.numel() or len(labels) != len(kernel):
        raise InputError(
            f"K must be (n, n) and Y (n,) or (n, outputs), got {tuple(kernel.shape)} and {tuple(labels.shape)}."
        )
    check_ridge(ridge)
    return kernel, labels.reshape(len(kernel), -1)


def check_ridge(ridge: float) -> None:
    if not 0 <= ridge < math.inf:
        raise InputError(f"ridge must be finite and at least 0, got {ridge}.")


def grouped(groups: Any, rows: int, what: str = "groups") -> dict[Any, Tensor]:
    """From a name for each row to the positions of the rows with each name, in the names' order."""
    given = np.asarray(groups.numpy(force=True) if isinstance(groups, Tensor) else groups)
    try:
        if given.shape != (rows,) or (given != given).any():
            raise TypeError
        names, codes, counts = np.unique(given, return_inverse=True, return_counts=True)
    except TypeError:
        raise InputError(f"{what} must give a number or a text for each of the {rows:,} rows, none missing.") from None
    return dict(zip(names.tolist(), torch.from_numpy(codes.argsort(kind="stable")).split(counts.tolist()), strict=True))
