"""The model deviation of single rows (Lin et al., ICML 2024)."""

import math
from typing import Any

import torch
from torch import Tensor

from drdv_fl.arrays import Device, as_finite, like
from drdv_fl.errors import InputError

_EPS = torch.finfo(torch.float64).eps
# A kernel computed in float32 is symmetric and positive semidefinite only to about this precision.
_ROUNDING = 1e-5


def model_deviation(K: Any, Y: Any, ridge: float, *, device: Device = "auto") -> Any:
    """For each row, the RKHS norm of the change in the kernel ridge model when that row is left out.

    With B = (K + ridge * I)^-1 and alpha = B Y, row i's deviation is |alpha_i| * sqrt((B K B)_ii) / B_ii.

    Parameters
    ----------
    K : array of shape (n, n)
        A symmetric, positive semidefinite kernel.
    Y : array of shape (n,) or (n, outputs)
        Numeric labels; one-hot for classes.
    ridge : float
        At least 0, and above 0 if `K` is singular.

    Returns
    -------
    array of shape (n,)
        The norms, not their squares; a tensor if `K` is one, else a NumPy array.
    """
    kernel, labels = as_finite(K, "K", device), as_finite(Y, "Y", device)
    if labels.ndim not in (1, 2) or not labels.numel() or kernel.shape != (len(labels), len(labels)):
        raise InputError(
            f"K must be (n, n) and Y (n,) or (n, outputs), got {tuple(kernel.shape)} and {tuple(labels.shape)}."
        )
    if not 0 <= ridge < math.inf:
        raise InputError(f"ridge must be finite and at least 0, got {ridge}.")
    if (kernel - kernel.T).norm() > _ROUNDING * kernel.norm():
        raise InputError("K must be symmetric.")

    labels = labels.reshape(len(kernel), -1)
    alpha, diagonal, sandwich = _by_cholesky(kernel, labels, ridge) or _by_eigenvalues(kernel, labels, ridge)
    return like(alpha.norm(dim=1) * sandwich.sqrt() / diagonal, K)


def _by_cholesky(kernel: Tensor, labels: Tensor, ridge: float) -> tuple[Tensor, Tensor, Tensor] | None:
    """alpha and the diagonals of B and of B K B = B - ridge * B B, or None where that difference loses its digits."""
    shifted = kernel.clone()
    shifted.diagonal().add_(ridge)
    factor, failed = torch.linalg.cholesky_ex(shifted)
    if failed:
        return None
    inverse = torch.cholesky_inverse(factor)
    diagonal = inverse.diagonal()
    sandwich = diagonal - ridge * inverse.norm(dim=0).square()
    rounding = _EPS * shifted.norm() * diagonal.max() * diagonal
    return (inverse @ labels, diagonal, sandwich) if (rounding < 1e-7 * sandwich).all() else None


def _by_eigenvalues(kernel: Tensor, labels: Tensor, ridge: float) -> tuple[Tensor, Tensor, Tensor]:
    """The same from an eigendecomposition, which is slower but subtracts nothing."""
    values, vectors = torch.linalg.eigh(kernel)
    if values[0] < -_ROUNDING * values[-1].abs():
        raise InputError(f"K must be positive semidefinite, but has the eigenvalue {float(values[0]):.3g}.")
    floor = len(values) * _EPS * values[-1]
    values = values * (values > floor)
    if values[0] + ridge <= floor:
        raise InputError(f"K is singular (are rows repeated?), so ridge must be above {float(floor):.1e}.")
    inverse = 1 / (values + ridge)
    alpha = vectors @ (inverse[:, None] * (vectors.T @ labels))
    squares = vectors.square()
    return alpha, squares @ inverse, squares @ (values * inverse.square())
