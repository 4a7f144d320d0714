"""Ridge models of coalitions, and the choice of their ridge."""

from collections.abc import Iterator

import torch
from torch import Tensor

from drdv_fl.contributions.moments import Moments, trace

# The ridges tried, as powers of ten of the trace of the Gram matrix.
RIDGE_DECADES = (-9, 3)
STEPS_PER_DECADE = 8
BATCH_VALUES = {"cpu": 2**20, "cuda": 2**28}
MAX_LEVERAGE = 0.9


def fit(moments: Moments, ridge: float, members: Tensor) -> Tensor:
    """The weights (F_S'F_S + ridge * I)^-1 F_S'Y_S of each coalition S.

    `members` is (coalitions, parties), 1 for a member. Returns (coalitions, width, outputs).
    """
    weights = []
    for _, factor, cross in _factors(moments, ridge, members):
        half = torch.linalg.solve_triangular(factor, cross, upper=False)
        weights.append(torch.linalg.solve_triangular(factor.mT, half, upper=True))
    return torch.cat(weights)


def held_out_losses(moments: Moments, ridge: float, members: Tensor) -> Tensor:
    """The mean squared loss of each coalition's model on each party's patients, (coalitions, parties).

    A member's rows were fitted, so its loss is divided by (1 - h)^2, where h is their mean leverage. That is
    generalised cross-validation, which needs no single row.
    """
    found, flat = [], moments.gram.flatten(1)
    for part, factor, cross in _factors(moments, ridge, members):
        inverse = torch.cholesky_inverse(factor).mT
        weights = inverse @ cross
        errors = (weights @ weights.mT).flatten(1) @ flat.T - 2 * weights.flatten(1) @ moments.cross.flatten(1).T
        leverage = part * (inverse.flatten(1) @ flat.T / moments.rows).clamp(max=MAX_LEVERAGE)
        found.append((errors + trace(moments.square)) / moments.rows / (1 - leverage).square())
    return torch.cat(found)


def _factors(moments: Moments, ridge: float, members: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Batches of members, the Cholesky factors of their F'F + ridge * I, and their F'Y. The buffer is reused."""
    width = moments.gram.shape[1]
    step = min(len(members), max(1, BATCH_VALUES.get(members.device.type, BATCH_VALUES["cpu"]) // width**2))
    systems = members.new_empty(step, width, width)
    status = torch.empty(step, dtype=torch.int32, device=members.device)
    for part in members.split(step):
        torch.mm(part, moments.gram.flatten(1), out=systems[: len(part)].flatten(1))
        # The transpose of a symmetric matrix is itself in LAPACK's layout, which lets it be factored in place.
        factor = systems[: len(part)].mT
        factor.diagonal(dim1=1, dim2=2).add_(ridge)
        torch.linalg.cholesky_ex(factor, out=(factor, status[: len(part)]))
        yield part, factor, torch.tensordot(part, moments.cross, dims=1)


def choose_ridge(moments: Moments) -> float:
    """The ridge that maximises the pooled marginal likelihood of centred labels, with the noise level profiled out.

    For the eigenvalues s of F'F, and F'Y = b along its eigenvectors, the log likelihood is
    -rows/2 * log(1 - sum(b^2 / (s + ridge)) / |Y|^2) - 1/2 * sum(log(1 + s / ridge)), up to a constant.
    """
    gram, rows = moments.gram.sum(0), float(moments.rows.sum())
    values, axes = principal_axes(gram, round(rows))
    signal = (axes.T @ moments.cross.sum(0)).square().sum(1) / trace(moments.square).sum().clamp(min=1e-9)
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
    return ridge


def principal_axes(gram: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """The nonzero eigenvalues of the Gram matrix of `rows` rows, largest first, and their eigenvectors."""
    probes = rows + 16
    if probes < 0.7 * len(gram) and len(gram) > 256:
        # A few more random probes than the rank span the whole range, and leave a smaller problem to solve.
        random = torch.randn(len(gram), probes, dtype=gram.dtype, generator=torch.Generator().manual_seed(0))
        span = torch.linalg.qr(gram @ random.to(gram.device)).Q
        values, vectors = torch.linalg.eigh(span.T @ gram @ span)
        vectors = span @ vectors
    else:
        values, vectors = torch.linalg.eigh(gram)
    nonzero = values > 1e-12 * values[-1].abs()
    return values[nonzero].flip(0), vectors[:, nonzero].flip(1)
