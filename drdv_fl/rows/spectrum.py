"""Deviations from a kernel's nonzero eigenpairs, which stay right as the ridge goes to 0 on repeated rows.

With K = U diag(s) U' and D = diag(1 / (s + ridge)), the inverse of K + ridge * I is U D U' plus the projector onto
K's null space over the ridge. Where a row reaches into that space, both sides of its equation are multiplied by the
ridge, so nothing is divided by it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import HOST, sent

EPSILON = torch.finfo(torch.float64).eps
# A kernel computed in float32 is symmetric and positive semidefinite only to about this precision.
ROUNDING = 1e-5
CHUNK_ROWS = 2048


@dataclass(frozen=True)
class Spectrum:
    values: Tensor  # s, (rank,)
    vectors: Callable[[Tensor], Tensor]  # from some rows' positions to their rows of U, (rows, rank)
    labels: Tensor  # Y, (n, outputs)
    projected: Tensor  # U'Y, (rank, outputs)
    tolerance: float  # a row with less of its length in the null space has none there

    @classmethod
    def of_kernel(cls, kernel: Tensor, labels: Tensor) -> "Spectrum":
        values, vectors = _nonzero_eigenpairs(kernel)
        return cls(values, lambda rows: vectors[sent(rows, vectors.device)], labels, vectors.T @ labels, 1e-10)

    @classmethod
    def of_features(cls, features: Callable[[Tensor], Tensor], gram: Tensor, labels: Tensor) -> "Spectrum":
        """`gram` is that of [F | 1 | Y]. The rows' `features` are computed again when they are needed."""
        size = len(gram) - 1 - labels.shape[1]
        values, axes = _nonzero_eigenpairs(gram[:size, :size])
        whitening, tolerance = axes / values.sqrt(), max(1e-10, 10 * EPSILON * float(values[-1] / values[0]))
        projected = whitening.T @ gram[:size, size + 1 :]
        return cls(values, lambda rows: features(rows).double() @ whitening, labels, projected, tolerance)

    def row_deviations(self, ridge: float) -> Tensor:
        # Small results, if kept between the chunks' large buffers, would stop the allocator from reusing those.
        inverse, found = 1 / (self.values + ridge), self.values.new_empty(len(self.labels))
        weights = torch.stack([torch.ones_like(inverse), inverse, self.values * inverse.square()], dim=1)
        for some, vectors, residuals in self._chunks(torch.arange(len(found), device=HOST)):
            alpha = vectors @ (inverse[:, None] * self.projected)
            length, diagonal, sandwich = (vectors.square() @ weights).T
            outside = 1 - length > self.tolerance
            alpha = torch.where(outside[:, None], residuals + ridge * alpha, alpha)
            diagonal = torch.where(outside, 1 - length + ridge * diagonal, diagonal)
            found[some] = alpha.norm(dim=1) * sandwich.sqrt() / diagonal
        return found

    def group_deviation(self, rows: Tensor, ridge: float) -> Tensor:
        """The same for leaving out all of `rows`, as a block, in the basis in which their part of U is orthogonal."""
        rank, inverse = len(self.values), 1 / (self.values + ridge)
        block = self.values.new_empty(0, rank + self.labels.shape[1])
        for _, *chunk in self._chunks(rows):
            block = torch.cat([block, torch.cat(chunk, dim=1)])
            block = torch.linalg.qr(block, mode="r").R if len(block) > block.shape[1] else block
        basis, lengths, axes = torch.linalg.svd(block[:, :rank], full_matrices=False)
        vectors, null = lengths[:, None] * axes, 1 - lengths.square()
        outside, reach = (null > self.tolerance)[:, None], vectors * inverse
        system, alpha = reach @ vectors.T, reach @ self.projected
        system = torch.where(outside, null.diag() + ridge * system, system)
        alpha = torch.where(outside, basis.T @ block[:, rank:] + ridge * alpha, alpha)
        return cast(Tensor, (self.values.sqrt()[:, None] * (reach.T @ torch.linalg.solve(system, alpha))).norm())

    def _chunks(self, rows: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Some of the positions, and those rows of U and of the part of Y that no model can fit."""
        for some in rows.split(CHUNK_ROWS):
            vectors, there = self.vectors(some), sent(some, self.labels.device)
            yield there, vectors, self.labels[there] - vectors @ self.projected


def _nonzero_eigenpairs(matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(matrix)
    if values[0] < -ROUNDING * values[-1].abs():
        raise InputError(f"K must be positive semidefinite, but has the eigenvalue {float(values[0]):.3g}.")
    # A negative eigenvalue shows how far rounding has moved those that are zero.
    nonzero = values > torch.maximum(10 * len(values) * EPSILON * values[-1], -2 * values[0])
    return values[nonzero], vectors[:, nonzero]
