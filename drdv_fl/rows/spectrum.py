"""Deviations from a kernel's nonzero eigenpairs, which stay right as the ridge goes to 0 on repeated rows.

With K = U diag(s) U' and D = diag(1 / (s + ridge)), the inverse of K + ridge * I is U D U' plus the projector onto
K's null space over the ridge. Where a row reaches into that space, its alpha_i and B_ii are both multiplied by the
ridge. Their ratio stays the same, and nothing is divided by the ridge.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import HOST, to_device

EPSILON = torch.finfo(torch.float64).eps
# A kernel computed in float32 is symmetric and positive semidefinite only to about this precision.
ROUNDING = 1e-5
NULL_TOLERANCE = 1e-10
CHUNK_ROWS = 2048


@dataclass(frozen=True)
class Spectrum:
    """A kernel ridge problem of n rows in the eigenbasis of its kernel, in float64.

    Attributes
    ----------
    values : Tensor of shape (rank,)
        The nonzero eigenvalues s, in ascending order.
    vectors : callable
        From the positions of some rows, on the CPU, to those rows of U, (rows, rank).
    labels : Tensor of shape (n, outputs)
        Y.
    projected : Tensor of shape (rank, outputs)
        U' Y.
    tolerance : float
        A row with less of its squared length in the null space counts as having none there.
    """

    values: Tensor
    vectors: Callable[[Tensor], Tensor]
    labels: Tensor
    projected: Tensor
    tolerance: float

    @classmethod
    def of_kernel(cls, kernel: Tensor, labels: Tensor) -> "Spectrum":
        """From K, (n, n), and Y. Raises `InputError` unless K is positive semidefinite up to rounding."""
        values, vectors = _nonzero_eigenpairs(kernel)

        def rows_of_vectors(rows: Tensor) -> Tensor:
            return vectors[to_device(rows, vectors.device)]

        return cls(values, rows_of_vectors, labels, vectors.T @ labels, NULL_TOLERANCE)

    @classmethod
    def of_features(cls, features: Callable[[Tensor], Tensor], gram: Tensor, labels: Tensor) -> "Spectrum":
        """For K = F F', from the Gram matrix of [F | 1 | Y] and a function from rows' positions to their `features`.

        If F' F = V diag(s) V', then K has the same eigenvalues, and U = F V diag(s)^-1/2. So nothing of size (n, n) or
        (n, features) is kept.
        """
        size = len(gram) - 1 - labels.shape[1]
        values, axes = _nonzero_eigenpairs(gram[:size, :size])
        whitening = axes / values.sqrt()
        # This U is orthonormal only up to the precision times the condition number.
        condition = float(values[-1] / values[0])
        tolerance = max(NULL_TOLERANCE, 10 * EPSILON * condition)
        projected = whitening.T @ gram[:size, size + 1 :]

        def rows_of_vectors(rows: Tensor) -> Tensor:
            return features(rows).double() @ whitening

        return cls(values, rows_of_vectors, labels, projected, tolerance)

    def row_deviations(self, ridge: float) -> Tensor:
        """Each row's deviation, (n,), which is |alpha_i| * sqrt((B K B)_ii) / B_ii as in `model_deviation`."""
        inverse = 1 / (self.values + ridge)
        # The squares of a row of U, times these three columns, give its diagonal entry in U U', U D U' and B K B.
        weights = torch.stack([torch.ones_like(inverse), inverse, self.values * inverse.square()], dim=1)
        coefficients = inverse[:, None] * self.projected
        # One result is filled in place. Small ones, kept between the chunks' large buffers, would fragment the memory.
        found = self.values.new_empty(len(self.labels))
        for positions, vectors, residuals in self._chunks(torch.arange(len(found), device=HOST)):
            alpha = vectors @ coefficients
            in_range, diagonal, sandwich = (vectors.square() @ weights).T
            in_null_space = 1 - in_range
            rescaled = in_null_space > self.tolerance
            alpha = torch.where(rescaled[:, None], residuals + ridge * alpha, alpha)
            diagonal = torch.where(rescaled, in_null_space + ridge * diagonal, diagonal)
            found[positions] = alpha.norm(dim=1) * sandwich.sqrt() / diagonal
        return found

    def group_deviation(self, rows: Tensor, ridge: float) -> Tensor:
        """The deviation, (), of leaving out all the rows G at the positions `rows` together.

        The dual weights then change by B_G (B_GG)^-1 alpha_G, where B_G holds those columns of B. That system is solved
        in the basis of the left singular vectors of U_G. The null space's projector is diagonal there, so each equation
        can be treated as a single row's is.
        """
        rank = len(self.values)
        inverse = 1 / (self.values + ridge)
        block = self._compressed(rows)
        basis, lengths, axes = torch.linalg.svd(block[:, :rank], full_matrices=False)
        vectors = lengths[:, None] * axes  # U_G in that basis
        residuals = basis.T @ block[:, rank:]
        in_null_space = 1 - lengths.square()
        rescaled = (in_null_space > self.tolerance)[:, None]

        weighted = vectors * inverse  # U_G D
        system = weighted @ vectors.T
        alpha = weighted @ self.projected
        system = torch.where(rescaled, in_null_space.diag() + ridge * system, system)
        alpha = torch.where(rescaled, residuals + ridge * alpha, alpha)
        change = weighted.T @ torch.linalg.solve(system, alpha)  # of U' alpha, (rank, outputs)
        return cast(Tensor, (self.values.sqrt()[:, None] * change).norm())

    def _compressed(self, rows: Tensor) -> Tensor:
        """[U | residuals] at those rows, or its QR factor R if that is smaller. A rotation changes no deviation."""
        columns = len(self.values) + self.labels.shape[1]
        block = self.values.new_empty(0, columns)
        for _, vectors, residuals in self._chunks(rows):
            chunk = torch.cat([vectors, residuals], dim=1)
            block = torch.cat([block, chunk])
            if len(block) > columns:
                block = torch.linalg.qr(block, mode="r").R
        return block

    def _chunks(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Some of the positions, those rows of U, and those of the residuals Y - U U' Y, which no model can fit."""
        for chunk in rows.split(CHUNK_ROWS):
            vectors = self.vectors(chunk)
            positions = to_device(chunk, self.labels.device)
            yield positions, vectors, self.labels[positions] - vectors @ self.projected


def _nonzero_eigenpairs(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues, (rank,), that are more than rounding, and their eigenvectors as columns."""
    values, vectors = torch.linalg.eigh(matrix)
    smallest = values[0]
    largest = values[-1]
    if smallest < -ROUNDING * largest.abs():
        raise InputError(f"K must be positive semidefinite, but has the eigenvalue {float(smallest):.3g}.")
    # A negative eigenvalue shows how far rounding has moved those that are zero.
    cutoff = torch.maximum(10 * len(values) * EPSILON * largest, -2 * smallest)
    nonzero = values > cutoff
    return values[nonzero], vectors[:, nonzero]
