"""Choosing a subset of rows to train on."""

import math
from typing import Any, cast

import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import Device, like
from drdv_fl.rows.arguments import checked_problem
from drdv_fl.rows.deviation import RIDGE_PER_DIAGONAL, deviations

TILT = 0.5  # the part of the weight that goes by squared deviation, towards the rows that decide the worst case
ROUNDS = 100
CANDIDATES = 4  # in each round, for each row that it adds
MIN_RIDGE = 1e-8  # of the kernel's mean diagonal


def select_rows(K: Any, Y: Any, ridge: float | None, keep: int | float, *, device: Device = "auto") -> Any:
    """The positions of the rows to keep, in the order chosen, so that any first part is such a choice too.

    The rows of highest deviation are mostly outliers, and train a poor model alone. This chooses rows that stand in
    for all of them.

    Parameters
    ----------
    K, Y
        As in `model_deviation`.
    ridge : float or None
        That of the kernel ridge model to be fitted. Each next row is then the one that most lowers its squared error
        on all rows. For a network, pass None and its NTK. Each next row then brings the subset's second moments of
        features and labels closest to those of all rows, weighted half equally and half by squared deviation.
    keep : int or float
        A number of rows, or a part of them from 0 to 1.
    """
    kernel, labels = checked_problem(K, Y, ridge or 0, device)
    count = round(keep * len(kernel)) if isinstance(keep, float) else keep
    if not 1 <= count <= len(kernel):
        raise InputError(f"keep must be from 1 to {len(kernel):,} rows, or a part from 0.0 to 1.0. Got {keep!r}.")
    return like(_matching(kernel, labels, count) if ridge is None else _fitting(kernel, labels, ridge, count), K)


def _matching(kernel: Tensor, labels: Tensor, count: int) -> Tensor:
    """Kernel herding, with the square of the kernel of [features | labels]."""
    found = deviations(kernel, labels, RIDGE_PER_DIAGONAL * float(kernel.diagonal().mean())).square()
    weights = (1 - TILT) / len(kernel) + TILT * (found / found.sum()).nan_to_num(1 / len(kernel))
    inputs, outputs = kernel / kernel.diagonal().mean(), labels @ labels.T / labels.square().sum(1).mean()
    joint = inputs.nan_to_num_(0).add_(outputs.nan_to_num_(0)).square_()
    mean, cost, chosen = joint @ weights, joint.diagonal() / 2, []
    for _ in range(count):
        chosen.append(best := cost.sub_(mean).argmin()[None])
        cost.add_(joint[best][0]).index_fill_(0, best, torch.inf)
    return torch.cat(chosen)


def _fitting(kernel: Tensor, labels: Tensor, ridge: float, count: int) -> Tensor:
    """Forward selection. Adding row i moves the predictions by C_i r_i / (C_ii + ridge), for the residuals r and the
    covariance C that the chosen rows leave. Each round chooses among the best few, and then updates C once."""
    ridge = max(ridge, MIN_RIDGE * float(kernel.diagonal().mean()) or 1)
    covariance, residuals, chosen = kernel.clone(), labels.clone(), list[Tensor]()
    taken, step = torch.zeros_like(labels[:, 0]), math.ceil(len(kernel) / ROUNDS)

    def gains(rows: Tensor, variances: Tensor, own: Tensor) -> Tensor:
        moves = own / (variances.clamp(min=0) + ridge)[:, None]
        return cast(Tensor, 2 * (moves * (rows @ residuals)).sum(1) - (moves.norm(dim=1) * rows.norm(dim=1)).square())

    while len(chosen) < count:
        ranked = gains(covariance, covariance.diagonal(), residuals) + taken
        best = ranked.topk(min(CANDIDATES * step, len(kernel) - len(chosen))).indices
        rows, factors = covariance[best], []
        for _ in range(min(step, count - len(chosen))):
            variances = rows.gather(1, best[:, None])[:, 0]
            pick = (gains(rows, variances, residuals[best]) + taken[best]).argmax()[None]
            root = (variances[pick].clamp(min=0) + ridge).sqrt()
            factors.append(factor := rows[pick][0] / root)
            residuals.addr_(factor, residuals[best[pick]][0] / root, alpha=-1)
            rows.addr_(factor[best], factor, alpha=-1)
            chosen.append(best[pick])
            taken.index_fill_(0, best[pick], -torch.inf)
        covariance.addmm_(torch.stack(factors).T, torch.stack(factors), alpha=-1)
    return torch.cat(chosen)
