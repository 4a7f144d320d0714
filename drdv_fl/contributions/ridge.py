"""Ridge models of coalitions, and the choice of their ridge."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor

from drdv_fl.arrays import HOST, batch_bytes
from drdv_fl.contributions.moments import Moments, trace

# The ridges tried, as powers of ten of the trace of the Gram matrix.
RIDGE_DECADES = (-9, 3)
STEPS_PER_DECADE = 8
BATCH_BYTES = 2**22
MAX_LEVERAGE = 0.9


def fit(moments: Moments, ridge: float, members: Tensor) -> Tensor:
    """The weights (F_S'F_S + ridge * I)^-1 F_S'Y_S of each coalition S.

    `members` is (coalitions, parties), 1 for a member. Returns (coalitions, width, outputs).
    """
    return torch.cat([solve_in_place(gram, ridge, cross) for _, gram, cross in _sums(moments, members)])


def solve_in_place(gram: Tensor, ridge: float, cross: Tensor) -> Tensor:
    """(gram + ridge * I)^-1 cross, for one matrix or a batch. `gram` is overwritten."""
    factor = _factored(gram, ridge)
    half = torch.linalg.solve_triangular(factor, cross, upper=False)
    return cast(Tensor, torch.linalg.solve_triangular(factor.mT, half, upper=True))


def held_out_losses(moments: Moments, ridge: float, members: Tensor) -> Tensor:
    """The mean squared loss of each coalition's model on each party's patients, (coalitions, parties).

    A member's rows were fitted, so its loss is divided by (1 - h)^2, where h is their mean leverage. That is
    generalised cross-validation, which needs no single row.
    """
    found, flat = [], moments.gram.flatten(1)
    for part, gram, cross in _sums(moments, members):
        inverse = _inverse(_factored(gram, ridge))
        weights = inverse @ cross
        errors = (weights @ weights.mT).flatten(1) @ flat.T - 2 * weights.flatten(1) @ moments.cross.flatten(1).T
        leverage = part * (inverse.flatten(1) @ flat.T / moments.rows).clamp(max=MAX_LEVERAGE)
        found.append((errors + trace(moments.square)) / moments.rows / (1 - leverage).square())
    return torch.cat(found)


def _inverse(factor: Tensor) -> Tensor:
    if not factor.is_cuda:
        return torch.cholesky_inverse(factor).mT
    # On a card, that would solve the batch one matrix at a time.
    half = torch.linalg.solve_triangular(factor, factor.new_ones(factor.shape[1]).diag(), upper=False)
    return cast(Tensor, half.mT @ half)


def _factored(gram: Tensor, ridge: float) -> Tensor:
    # The transpose of a symmetric matrix is itself in LAPACK's layout, which lets it be factored in place.
    factor, status = gram.mT, torch.empty(gram.shape[:-2], dtype=torch.int32, device=gram.device)
    factor.diagonal(dim1=-2, dim2=-1).add_(ridge)
    torch.linalg.cholesky_ex(factor, out=(factor, status))
    return factor


def _sums(moments: Moments, members: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Batches of members, their F'F, and their F'Y. The buffer of F'F is reused."""
    width = moments.gram.shape[1]
    # Each batch reads all the parties' matrices, so it is no smaller than a part of them.
    step = max(len(moments) // 4, 1, batch_bytes(members.device, BATCH_BYTES) // (8 * width**2))
    grams, flat = members.new_empty(min(step, len(members)), width, width), moments.gram.flatten(1)
    for part in members.split(step):
        torch.mm(part, flat, out=grams[: len(part)].flatten(1))
        yield part, grams[: len(part)], torch.tensordot(part, moments.cross, dims=1)


def choose_ridge(moments: Moments) -> float:
    """The ridge that maximises the pooled marginal likelihood of centred labels, with the noise level profiled out.

    For the eigenvalues s of F'F, and F'Y = b along its eigenvectors, the log likelihood is
    -rows/2 * log(1 - sum(b^2 / (s + ridge)) / |Y|^2) - 1/2 * sum(log(1 + s / ridge)), up to a constant.
    """
    gram, rows = moments.gram.sum(0), float(moments.rows.sum())
    values, axes = principal_axes(gram, round(rows))
    signal = (axes.T @ moments.cross.sum(0)).square().sum(1) / trace(moments.square).sum().clamp(min=1e-9)
    low, high = RIDGE_DECADES
    steps = (high - low) * STEPS_PER_DECADE + 1
    ridges = gram.trace() * torch.logspace(low, high, steps, dtype=gram.dtype, device=gram.device)
    unexplained = (1 - (signal / (values + ridges[:, None])).sum(1)).clamp(min=1e-12)
    scores = -rows / 2 * unexplained.log() - (values / ridges[:, None]).log1p().sum(1) / 2

    best = int(scores.argmax())
    ridge = float(ridges[best])
    if 0 < best < len(ridges) - 1:
        # The vertex of the parabola through the best three moves smoothly with the data, unlike a grid point.
        before, top, after = scores[best - 1 : best + 2].tolist()
        ridge *= 10 ** ((before - after) / (2 * (before - 2 * top + after)) / STEPS_PER_DECADE)
    return ridge


def principal_axes(gram: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The nonzero eigenvalues of the Gram matrix of `rows` rows, largest first, and their eigenvectors."""
    probes = rows + 16
    if probes < 0.7 * len(gram) and len(gram) > 256:
        # A few more random probes than the rank span the whole range, and leave a smaller problem to solve.
        random = torch.randn(
            len(gram), probes, dtype=gram.dtype, device=HOST, generator=torch.Generator().manual_seed(0)
        )
        span = torch.linalg.qr(gram @ random.to(gram.device)).Q
        values, vectors = torch.linalg.eigh(span.T @ gram @ span)
        vectors = span @ vectors
    else:
        values, vectors = torch.linalg.eigh(gram)
    nonzero = values > 1e-12 * values[-1].abs()
    return values[nonzero].flip(0), vectors[:, nonzero].flip(1)
