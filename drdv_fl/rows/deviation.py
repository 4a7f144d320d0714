"""The model deviation of single rows and of groups (Lin et al., ICML 2024)."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from drdv_fl.numerics.arrays import Device, like
from drdv_fl.rows.arguments import checked_problem, grouped
from drdv_fl.rows.spectrum import EPSILON, Spectrum

RIDGE_PER_DIAGONAL = 0.1  # the ridge for a network, which has none of its own, over the mean of its NTK's diagonal


def model_deviation(K: Any, Y: Any, ridge: float, *, groups: Any = None, device: Device = "auto") -> Any:
    """For each row, the RKHS norm of the change in the kernel ridge model when that row is left out.

    With B = (K + ridge * I)^-1 and alpha = B Y, row i's deviation is |alpha_i| * sqrt((B K B)_ii) / B_ii.

    Parameters
    ----------
    K : array of shape (n, n)
        A symmetric, positive semidefinite kernel.
    Y : array of shape (n,) or (n, outputs)
        Numeric labels; one-hot for classes.
    ridge : float
        At least 0. At 0 the model is the least-squares fit of least norm, so rows may be repeated.
    groups : array of shape (n,) or None
        Each row's group, to leave out whole groups instead.

    Returns
    -------
    array of shape (n,), or dict
        The norms, not their squares; a tensor if `K` is one, else a NumPy array. With `groups`, each group's.
    """
    kernel, labels = checked_problem(K, Y, ridge, device)
    if groups is None:
        return like(deviations(kernel, labels, ridge), K)
    members = grouped(groups, len(kernel))
    return dict(zip(members, deviations(kernel, labels, ridge, list(members.values())).tolist(), strict=True))


def deviations(kernel: Tensor, labels: Tensor, ridge: float, groups: Sequence[Tensor] | None = None) -> Tensor:
    if groups is None and (found := _by_cholesky(kernel, labels, ridge)) is not None:
        return found
    return from_spectrum(Spectrum.of_kernel(kernel, labels), ridge, groups)


def from_spectrum(spectrum: Spectrum, ridge: float, groups: Sequence[Tensor] | None) -> Tensor:
    if groups is None:
        return spectrum.row_deviations(ridge)
    return torch.stack([spectrum.group_deviation(rows, ridge) for rows in groups])


def _by_cholesky(kernel: Tensor, labels: Tensor, ridge: float) -> Tensor | None:
    """From B K B = B - ridge * B B, or None where that difference loses its digits."""
    # The transpose of a symmetric matrix is itself in LAPACK's layout, which lets it be inverted in place.
    inverse, failed = kernel.clone(memory_format=torch.contiguous_format).mT, kernel.new_empty((), dtype=torch.int32)
    inverse.diagonal().add_(ridge)
    size = inverse.norm()
    torch.linalg.cholesky_ex(inverse, out=(inverse, failed))
    if failed:
        return None
    torch.cholesky_inverse(inverse, out=inverse)
    diagonal = inverse.diagonal()
    sandwich = diagonal - ridge * inverse.norm(dim=0).square()
    if not (EPSILON * size * diagonal.max() * diagonal < 1e-7 * sandwich).all():
        return None
    return cast(Tensor, (inverse.mT @ labels).norm(dim=1) * sandwich.sqrt() / diagonal)
