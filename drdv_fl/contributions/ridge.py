"""Ridge models of coalitions, and the choice of their ridge."""

from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.contributions.moments import Moments

# The ridges tried, as powers of ten of the trace of the Gram matrix.
RIDGE_DECADES = (-9, 3)
STEPS_PER_DECADE = 8
BATCH_VALUES = {"cpu": 2**24, "cuda": 2**28}


def fit(moments: Moments, ridge: float, members: Tensor) -> Tensor:
    """The weights (F_S'F_S + ridge * I)^-1 F_S'Y_S of each coalition S.

    `members` is (coalitions, parties), 1 for a member. Returns (coalitions, width, outputs).
    """
    width = moments.gram.shape[1]
    weights: Tensor = torch.tensordot(members, moments.cross, dims=1)
    step = min(len(members), max(1, BATCH_VALUES.get(members.device.type, 2**24) // width**2))
    systems = members.new_empty(step, width, width)
    status = torch.empty(step, dtype=torch.int32, device=members.device)
    for part, out in zip(members.split(step), weights.split(step), strict=True):
        torch.mm(part, moments.gram.flatten(1), out=systems[: len(part)].flatten(1))
        # The transpose of a symmetric matrix is itself in LAPACK's layout, which lets it be factored in place.
        factor = systems[: len(part)].mT
        factor.diagonal(dim1=1, dim2=2).add_(ridge)
        torch.linalg.cholesky_ex(factor, out=(factor, status[: len(part)]))
        half = torch.linalg.solve_triangular(factor, out, upper=False)
        out.copy_(torch.linalg.solve_triangular(factor.mT, half, upper=True))
    return weights


def losses(moments: Moments, weights: Tensor) -> Tensor:
    """The mean squared loss of each model in `weights` on each party's rows, (models, parties)."""
    rows = weights.mT.flatten(0, 1)
    squares = [((rows @ gram) * rows).reshape(len(weights), -1).sum(1) for gram in moments.gram]
    products = weights.flatten(1) @ moments.cross.flatten(1).T
    return (torch.stack(squares, dim=1) - 2 * products + moments.square) / moments.rows


@dataclass(frozen=True)
class RidgeChoice:
    """The result of maximising a ridge model's marginal likelihood."""

    ridge: float
    log_bayes_factor: float  # for one output, against labels that are pure noise
    basis: Tensor  # the principal axes of the features, largest first, (width, rank)


def choose_ridge(gram: Tensor, cross: Tensor, square: Tensor, rows: int) -> RidgeChoice:
    """Choose the ridge for F'F = `gram`, F'Y = `cross` and |Y|^2 = `square`, with the noise level profiled out.

    For the eigenvalues s of F'F, and F'Y = b along its eigenvectors, the log Bayes factor is
    -rows/2 * log(1 - sum(b^2 / (s + ridge)) / |Y|^2) - 1/2 * sum(log(1 + s / ridge)).
    """
    values, basis = _principal_axes(gram, rows)
    signal = (basis.T @ cross).square().sum(1) / square.clamp(min=1e-9)
    low, high = RIDGE_DECADES
    ridges = gram.trace() * torch.logspace(low, high, (high - low) * STEPS_PER_DECADE + 1, dtype=gram.dtype).to(gram)
    unexplained = (1 - (signal / (values + ridges[:, None])).sum(1)).clamp(min=1e-12)
    scores = -rows / 2 * unexplained.log() - (values / ridges[:, None]).log1p().sum(1) / 2

    best = int(scores.argmax())
    ridge = float(ridges[best])
    if 0 < best < len(ridges) - 1:
        # The vertex of the parabola through the best three moves smoothly with the data, unlike a grid point.
        before, top, after = scores[best - 1 : best + 2].tolist()
        ridge *= 10 ** ((before - after) / (2 * (before - 2 * top + after)) / STEPS_PER_DECADE)
    return RidgeChoice(ridge, float(scores[best]), basis)


def _principal_axes(gram: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The nonzero eigenvalues of the Gram matrix of `rows` rows, largest first, and their eigenvectors."""
    probes = rows + 16
    if probes < 0.7 * len(gram):
        # A few more random probes than the rank span the whole range, and leave a smaller problem to solve.
        random = torch.randn(len(gram), probes, dtype=gram.dtype, generator=torch.Generator().manual_seed(0))
        span = torch.linalg.qr(gram @ random.to(gram.device)).Q
        values, vectors = torch.linalg.eigh(span.T @ gram @ span)
        vectors = span @ vectors
    else:
        values, vectors = torch.linalg.eigh(gram)
    nonzero = values > 1e-14 * values[-1].abs()
    return values[nonzero].flip(0), vectors[:, nonzero].flip(1)
