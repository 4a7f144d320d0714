"""Choosing a subset of rows to train on."""

import math
from typing import Any, cast

import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import Device, as_given_type
from drdv_fl.rows.arguments import checked_problem
from drdv_fl.rows.deviation import RIDGE_PER_DIAGONAL, deviations

DEVIATION_WEIGHT = 0.5  # the part of the weight that goes by squared deviation, to the rows that decide the worst case
ROUNDS = 100  # that forward selection would take to choose all rows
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
        A number of rows, or a fraction of them from 0 to 1.
    device : str or torch.device
        Where to compute. By default, on CUDA if there is a card.

    Returns
    -------
    array of shape (kept rows,)
        Integers; a tensor if `K` is one, else a NumPy array.
    """
    kernel, labels = checked_problem(K, Y, ridge or 0, device)
    count = round(keep * len(kernel)) if isinstance(keep, float) else keep
    if not 1 <= count <= len(kernel):
        raise InputError(f"keep must be from 1 to {len(kernel):,} rows, or a part from 0.0 to 1.0. Got {keep!r}.")
    if ridge is None:
        return as_given_type(_herding(kernel, labels, count), K)
    return as_given_type(_forward_selection(kernel, labels, ridge, count), K)


# Below, a chosen position stays a tensor of shape (1,). Reading it as a number would wait for a card at every step.


def _herding(kernel: Tensor, labels: Tensor, count: int) -> Tensor:
    """Kernel herding (Chen, Welling and Smola, UAI 2010) with J, the square of the kernel of [features | labels].

    J_ij is the inner product of two rows' second moments. So the t-th row brings the subset's mean moment closest to
    the weighted mean of all rows if it minimises J_ii / 2 + (the sum of J_ij over the chosen j) - t (J weights)_i.
    """
    rows = len(kernel)
    mean_diagonal = kernel.diagonal().mean()
    squares = deviations(kernel, labels, RIDGE_PER_DIAGONAL * float(mean_diagonal)).square()
    by_deviation = (squares / squares.sum()).nan_to_num(1 / rows)
    weights = (1 - DEVIATION_WEIGHT) / rows + DEVIATION_WEIGHT * by_deviation

    # Features and labels are each scaled to a mean squared length of 1. One that is all zeros drops out.
    feature_kernel = (kernel / mean_diagonal).nan_to_num_(0)
    label_kernel = (labels @ labels.T / labels.square().sum(1).mean()).nan_to_num_(0)
    joint = feature_kernel.add_(label_kernel).square_()

    target = joint @ weights
    cost = joint.diagonal() / 2
    chosen = []
    for _ in range(count):
        cost.sub_(target)
        best = cost.argmin()[None]
        chosen.append(best)
        cost.add_(joint[best][0])
        cost.index_fill_(0, best, torch.inf)
    return torch.cat(chosen)


def _forward_selection(kernel: Tensor, labels: Tensor, ridge: float, count: int) -> Tensor:
    """Choose, one by one, the rows that most lower a kernel ridge model's squared error on all rows.

    That model is the mean of a Gaussian process with the noise variance `ridge`. Given the chosen rows, it has the
    covariance C and the residuals r. Adding row i moves the predictions by C_i r_i / (C_ii + ridge), and takes
    C_i C_i' / (C_ii + ridge) from C. Updating all of C is the costly step, so each round chooses several rows among the
    best few candidates, and then updates C once.
    """
    rows = len(kernel)
    ridge = max(ridge, MIN_RIDGE * float(kernel.diagonal().mean()) or 1)  # the 1 is for a kernel of zeros
    rows_per_round = math.ceil(rows / ROUNDS)
    covariance = kernel.clone()
    residuals = labels.clone()
    penalty = kernel.new_zeros(rows)  # minus infinity for a row that is already chosen
    chosen: list[Tensor] = []

    def gains(covariances: Tensor, variances: Tensor, own_residuals: Tensor) -> Tensor:
        """|r|^2 - |r - move|^2 for each of m rows, from their C_i, (m, n), C_ii, (m,), and r_i, (m, outputs)."""
        coefficients = own_residuals / (variances.clamp(min=0) + ridge)[:, None]
        along_residuals = (coefficients * (covariances @ residuals)).sum(1)
        move_lengths = coefficients.norm(dim=1) * covariances.norm(dim=1)
        return cast(Tensor, 2 * along_residuals - move_lengths.square())

    while len(chosen) < count:
        all_gains = gains(covariance, covariance.diagonal(), residuals) + penalty
        candidates = all_gains.topk(min(CANDIDATES * rows_per_round, rows - len(chosen))).indices
        covariances = covariance[candidates]  # only these rows of C are kept up to date within the round
        factors = []
        for _ in range(min(rows_per_round, count - len(chosen))):
            variances = covariances.gather(1, candidates[:, None])[:, 0]
            candidate_gains = gains(covariances, variances, residuals[candidates]) + penalty[candidates]
            best = candidate_gains.argmax()[None]
            row = candidates[best]

            scale = (variances[best].clamp(min=0) + ridge).sqrt()
            factor = covariances[best][0] / scale
            residuals.addr_(factor, residuals[row][0] / scale, alpha=-1)
            covariances.addr_(factor[candidates], factor, alpha=-1)
            factors.append(factor)
            chosen.append(row)
            penalty.index_fill_(0, row, -torch.inf)
        update = torch.stack(factors)
        covariance.addmm_(update.T, update, alpha=-1)
    return torch.cat(chosen)
