"""The distributionally robust generalisation error (DRGE) of a sample of losses."""

import math

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE


def worst_case(losses: Tensor, epsilon: float) -> Tensor:
    """The DRGE of `losses` along their last axis."""
    return (worst_weights(losses, epsilon) * losses).sum(-1)


def smooth_drge(remaining: Tensor, base: Tensor, reducible: Tensor) -> Tensor:
    """The DRGE that the rule lowers: mean + sqrt(epsilon) * sd of the judges' `remaining` losses.

    That is the worst case in the chi-square ball around the `base` weights for as long as no weight is 0 (Duchi and
    Namkoong, JMLR 2019). A judge's remaining loss is what more data could still take away, so spoiled labels do not
    make it the worst one. The sd is smoothed, or differences far smaller than the `reducible` loss would tilt the
    weights as much as large ones do.

    Parameters
    ----------
    remaining : (..., judges)
    base : (judges,), adding up to 1
    reducible : (), the fall in the mean loss from no data to all of it
    """
    mean = remaining @ base
    return mean + math.sqrt(RULE.epsilon) * _smooth_spread(remaining - mean[..., None], base, reducible)


def judge_weights(remaining: Tensor, base: Tensor, reducible: Tensor) -> Tensor:
    """The gradient of `smooth_drge` in each judge's loss, (judges,). It adds up to 1."""
    apart = remaining - remaining @ base
    return base * (1 + math.sqrt(RULE.epsilon) * (apart / _smooth_spread(apart, base, reducible)).nan_to_num(0))


def _smooth_spread(apart: Tensor, base: Tensor, reducible: Tensor) -> Tensor:
    return (apart.square() @ base + reducible.square()).sqrt()


def worst_weights(losses: Tensor, epsilon: float) -> Tensor:
    """The weights, which add up to 1 along the last axis, under which the mean of `losses` is their DRGE.

    They are zero below a threshold and linear in the loss above it. On the k largest losses, with mean m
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
    return weights / weights.sum(-1, keepdim=True)
