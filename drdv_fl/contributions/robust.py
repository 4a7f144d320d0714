"""The distributionally robust generalisation error (DRGE) of a sample of losses."""

import torch
from torch import Tensor


def worst_case(losses: Tensor, epsilon: float) -> Tensor:
    """The DRGE of `losses` along their last axis."""
    return (worst_weights(losses, epsilon) * losses).sum(-1)


def winsorised(values: Tensor, counted: Tensor) -> Tensor:
    """With the largest and the smallest `counted` value on the last axis moved to the next, if there are three."""
    if values.shape[-1] < 3:
        return values
    high = torch.where(counted, values, -torch.inf).topk(2).values[..., 1:]
    low = torch.where(counted, values, torch.inf).topk(2, largest=False).values[..., 1:]
    return torch.where(counted & (counted.sum(-1, keepdim=True) > 2), values.clamp(low, high), values)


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
