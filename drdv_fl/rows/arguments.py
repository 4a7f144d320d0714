"""The checks that the functions on single rows share."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import Device, as_finite, slices
from drdv_fl.rows.spectrum import ROUNDING

STRIP_ROWS = 256


def checked_kernel(K: Any, device: Device) -> Tensor:
    """`K` in float64 on `device`. Raises `InputError` unless it is square, finite, and symmetric up to rounding."""
    kernel = as_finite(K, "K", device)
    if kernel.ndim != 2 or not 0 < len(kernel) == kernel.shape[1]:
        raise InputError(f"K must be (n, n), got {tuple(kernel.shape)}.")
    # In strips, since reading a whole transposed matrix is slow.
    gaps = []
    for strip in slices(len(kernel), STRIP_ROWS):
        gap = kernel[strip, strip.start :] - kernel[strip.start :, strip].T
        gaps.append(gap.norm())
    if torch.stack(gaps).norm() > ROUNDING * kernel.norm():
        raise InputError("K must be symmetric.")
    return kernel


def checked_problem(K: Any, Y: Any, ridge: float, device: Device) -> tuple[Tensor, Tensor]:
    """The kernel, (n, n), and the labels, (n, outputs), of a kernel ridge problem, in float64 on `device`."""
    kernel = checked_kernel(K, device)
    labels = as_finite(Y, "Y", device)
    if labels.ndim not in (1, 2) or not labels.numel() or len(labels) != len(kernel):
        raise InputError(
            f"K must be (n, n) and Y (n,) or (n, outputs), got {tuple(kernel.shape)} and {tuple(labels.shape)}."
        )
    check_ridge(ridge)
    return kernel, labels.reshape(len(kernel), -1)


def check_ridge(ridge: float) -> None:
    """Raise `InputError` if `ridge` is negative, infinite or NaN."""
    if not 0 <= ridge < math.inf:
        raise InputError(f"ridge must be finite and at least 0, got {ridge}.")


def grouped(groups: Any, rows: int, what: str = "groups") -> dict[Any, Tensor]:
    """From a group name for each of that many rows, to the positions of each group's rows, in the names' sorted order.

    `what` names the argument in an `InputError`.
    """
    given = np.asarray(groups.numpy(force=True) if isinstance(groups, Tensor) else groups)
    refusal = InputError(f"{what} must give a number or a text for each of the {rows:,} rows, none missing.")
    try:
        if given.shape != (rows,) or (given != given).any():  # only NaN differs from itself
            raise refusal
        names, codes, counts = np.unique(given, return_inverse=True, return_counts=True)
    except TypeError:  # None or pandas' NA is among the names
        raise refusal from None
    by_group = torch.from_numpy(codes.argsort(kind="stable"))
    return dict(zip(names.tolist(), by_group.split(counts.tolist()), strict=True))
