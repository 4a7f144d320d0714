"""The model deviation of single rows and of groups (Lin et al., ICML 2024)."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from drdv_fl.numerics.arrays import Device, as_given_type
from drdv_fl.rows.arguments import checked_problem, grouped
from drdv_fl.rows.spectrum import EPSILON, Spectrum

RIDGE_PER_DIAGONAL = 0.1  # the ridge for a network, which has none of its own, over the mean of its NTK's diagonal
MAX_CHOLESKY_ERROR = 1e-7  # relative; beyond it the slower eigendecomposition is used


def model_deviation(K: Any, Y: Any, ridge: float, *, groups: Any = None, device: Device = "auto") -> Any:
    """For each row, the RKHS norm of the change in the kernel ridge model when that row is left out.

    This is the model deviation of Lin et al. (ICML 2024). With B = (K + ridge * I)^-1, the model's dual weights are
    alpha = B Y. By block inversion, leaving row i out takes B_i alpha_i / B_ii from them, where B_i is column i of B.
    The squared RKHS norm of dual weights d is d' K d, so no model is fitted again:

        deviation_i = |alpha_i| * sqrt((B K B)_ii) / B_ii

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
    device : str or torch.device
        Where to compute. By default, on CUDA if there is a card.

    Returns
    -------
    array of shape (n,), or dict
        The norms, not their squares; a tensor if `K` is one, else a NumPy array. With `groups`, each group's.
    """
    kernel, labels = checked_problem(K, Y, ridge, device)
    if groups is None:
        return as_given_type(deviations(kernel, labels, ridge), K)
    members = grouped(groups, len(kernel))
    found = deviations(kernel, labels, ridge, list(members.values()))
    return dict(zip(members, found.tolist(), strict=True))


def deviations(kernel: Tensor, labels: Tensor, ridge: float, groups: Sequence[Tensor] | None = None) -> Tensor:
    """`model_deviation` for a checked float64 kernel, (n, n), and labels, (n, outputs).

    The result has a number for each row, or for each of `groups`, which hold the positions of their rows.
    """
    if groups is None:
        found = _by_cholesky(kernel, labels, ridge)
        if found is not None:
            return found
    return from_spectrum(Spectrum.of_kernel(kernel, labels), ridge, groups)


def from_spectrum(spectrum: Spectrum, ridge: float, groups: Sequence[Tensor] | None) -> Tensor:
    """As `deviations`, from the kernel's eigenpairs."""
    if groups is None:
        return spectrum.row_deviations(ridge)
    return torch.stack([spectrum.group_deviation(rows, ridge) for rows in groups])


def _by_cholesky(kernel: Tensor, labels: Tensor, ridge: float) -> Tensor | None:
    """The rows' deviations, (n,), from B K B = B - ridge * B B, or None where that difference loses its digits."""
    # One buffer holds K + ridge * I, then its Cholesky factor, then B. The transpose of a symmetric matrix is itself in
    # LAPACK's layout, which lets it be changed in place.
    matrix = kernel.clone(memory_format=torch.contiguous_format).mT
    matrix.diagonal().add_(ridge)
    matrix_norm = matrix.norm()
    failed = kernel.new_empty((), dtype=torch.int32)
    torch.linalg.cholesky_ex(matrix, out=(matrix, failed))
    if failed:
        return None
    inverse = torch.cholesky_inverse(matrix, out=matrix)

    diagonal = inverse.diagonal()
    sandwich = diagonal - ridge * inverse.norm(dim=0).square()  # (B K B)_ii
    # An inverse's relative error is about the precision times the condition number, which is estimated here.
    rounding = EPSILON * matrix_norm * diagonal.max() * diagonal
    if not (rounding < MAX_CHOLESKY_ERROR * sandwich).all():
        return None
    alpha = inverse.mT @ labels
    return cast(Tensor, alpha.norm(dim=1) * sandwich.sqrt() / diagonal)
