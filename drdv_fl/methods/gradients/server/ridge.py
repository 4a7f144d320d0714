"""Ridge models, and the choice of their ridge."""

from typing import cast

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.server.moments import Moments, trace


def choose_ridge(moments: Moments) -> Tensor:
    """The ridge that the marginal likelihood of all the rows favours, with the noise level profiled out, ().

    For the eigenvalues s of F'F, and F'Y = b along its eigenvectors, the log likelihood is
    -rows/2 * log(1 - sum(b^2 / (s + ridge)) / |Y|^2) - 1/2 * sum(log(1 + s / ridge)), up to a constant
    (Rasmussen and Williams, Gaussian Processes for Machine Learning, section 5.4). The result is the mean of
    log(ridge) under that likelihood, which unlike its maximum moves smoothly with the data.
    """
    spectrum, axes = torch.linalg.eigh(moments.gram.sum(0))
    spectrum = spectrum.clamp(min=0)
    signal = (axes.T @ moments.cross.sum(0)).square().sum(1) / trace(moments.square).sum()
    scale = torch.where(spectrum.sum() > 0, spectrum.sum(), 1)
    ridges = scale * torch.logspace(*RULE.ridge_decades, RULE.ridge_steps, dtype=scale.dtype, device=scale.device)
    explained = (signal.nan_to_num(0) / (spectrum + ridges[:, None])).sum(1)
    misfit = moments.rows.sum() * (1 - explained).clamp(min=RULE.rounding).log()
    complexity = (spectrum / ridges[:, None]).log1p().sum(1)
    return cast(Tensor, ((-(misfit + complexity) / 2).softmax(0) @ ridges.log()).exp())


def with_ridge(gram: Tensor, ridge: Tensor) -> Tensor:
    """gram + ridge * I, for one matrix or a batch."""
    return gram + ridge.expand(gram.shape[-1]).diag()


def solve(gram: Tensor, ridge: Tensor, right: Tensor) -> Tensor:
    """(gram + ridge * I)^-1 right, for one matrix or a batch."""
    factor = torch.linalg.cholesky_ex(with_ridge(gram, ridge)).L
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    return cast(Tensor, torch.linalg.solve_triangular(factor.mT, half, upper=True))


def models_without_each(moments: Moments, ridge: Tensor) -> Tensor:
    """For each party, the model of all the others, (parties, axes, columns)."""
    return solve(moments.gram.sum(0) - moments.gram, ridge, moments.cross.sum(0) - moments.cross)


def deviations(moments: Moments, ridge: Tensor) -> Tensor:
    """The model deviation of Lin et al. (ICML 2024): how far the model moves without each party, (parties,)."""
    model = solve(moments.gram.sum(0), ridge, moments.cross.sum(0))
    return (models_without_each(moments, ridge) - model).square().sum((1, 2)).sqrt()
