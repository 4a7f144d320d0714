"""The distributionally robust generalisation error (DRGE) of a sample of losses."""

import math
from typing import Any

import torch
from torch import Tensor

from drdv_fl.arrays import as_finite
from drdv_fl.errors import InputError


def drge(losses: Any, epsilon: float) -> float:
    """The largest mean of `losses` under any reweighting within chi-square distance `epsilon` of equal weights.

    Parameters
    ----------
    losses : array of shape (n,)
    epsilon : float
        The radius, with chi2(Q, P) = E_P[(q/p - 1)^2]. At 0 the result is the plain mean.
    """
    values = as_finite(losses, "losses", "cpu")
    if values.numel() == 0 or values.squeeze().ndim > 1:
        raise InputError(f"losses must hold one number for each of at least one row, got {tuple(values.shape)}.")
    if not 0 <= epsilon < math.inf:
        raise InputError(f"epsilon must be finite and at least 0, got {epsilon}.")
    return float(worst_case_weights(values.flatten(), epsilon) @ values.flatten())


def worst_case_weights(losses: Tensor, epsilon: float) -> Tensor:
    """The weights, (n,), that attain the DRGE of `losses`, (n,).

    They are zero below a threshold and linear in the loss above it. On the k largest losses, with mean m and
    variance v, the best weights are (1 + (loss - m) * sqrt(slack / v)) / k, where slack = (1 + epsilon) k / n - 1.
    The optimum is the largest k at which none of them is negative.
    """
    n, top = len(losses), losses.max()
    worst = (losses == top).to(losses.dtype)
    if (1 + epsilon) * worst.sum() >= n:
        return worst / worst.sum()

    scaled = (losses - top) / (top - losses.min())  # in [-1, 0], which keeps the running variance accurate
    ranked, order = scaled.sort(descending=True)
    count = torch.arange(1, n + 1, dtype=losses.dtype, device=losses.device)
    mean = ranked.cumsum(0) / count
    variance = ranked.square().cumsum(0) / count - mean.square()
    slack = (1 + epsilon) * count / n - 1
    feasible = (slack >= 0) & ((mean - ranked).square() * slack <= variance * (1 + 1e-9))
    last = int(feasible.nonzero().max())

    slope = (slack[last] / variance[last]).sqrt().nan_to_num(0.0, 0.0)
    weights = torch.zeros_like(losses)
    weights[order[: last + 1]] = (1 + (ranked[: last + 1] - mean[last]) * slope).clamp(min=0)
    return weights / weights.sum()
