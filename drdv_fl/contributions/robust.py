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
    return float(worst_case(values.flatten(), epsilon))


def worst_case(losses: Tensor, epsilon: float) -> Tensor:
    """The DRGE of `losses` along their last axis.

    The worst weights are zero below a threshold and linear in the loss above it. On the k largest losses, with mean m
    and variance v, they are (1 + (loss - m) * sqrt(slack / v)) / k, where slack = (1 + epsilon) k / n - 1.
    The optimum is the largest k at which none of them is negative.
    """
    n, top = losses.shape[-1], losses.amax(-1, keepdim=True)
    # In [-1, 0], which keeps the running variance accurate.
    scaled = ((losses - top) / (top - losses.amin(-1, keepdim=True))).nan_to_num(0.0)
    ranked = scaled.sort(descending=True).values
    count = torch.arange(1, n + 1, dtype=losses.dtype, device=losses.device)
    mean = ranked.cumsum(-1) / count
    variance = ranked.square().cumsum(-1) / count - mean.square()
    slack = (1 + epsilon) * count / n - 1
    feasible = (slack >= 0) & ((mean - ranked).square() * slack <= variance * (1 + 1e-9))
    last = (feasible * count).argmax(-1, keepdim=True)

    slope = (slack / variance).gather(-1, last).sqrt().nan_to_num(0.0, 0.0)
    weights = (scaled >= ranked.gather(-1, last)) * (1 + (scaled - mean.gather(-1, last)) * slope).clamp(min=0)
    return (weights * losses).sum(-1) / weights.sum(-1)
