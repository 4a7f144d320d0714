"""Worst cases of a model's losses on single rows."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import as_finite, like
from drdv_fl.rule.robust import worst_case, worst_weights


def drge(losses: Any, epsilon: float) -> float:
    """The largest mean of `losses` under any reweighting within chi-square distance `epsilon` of equal weights.

    Parameters
    ----------
    losses : array of shape (n,)
    epsilon : float
        The radius, with chi2(Q, P) = E_P[(q/p - 1)^2]. At 0 the result is the plain mean.
    """
    return float(worst_case(_checked(losses, epsilon), epsilon))


def drge_weights(losses: Any, epsilon: float) -> Any:
    """The weights, which add up to 1, under which the mean of `losses` is their `drge`."""
    return like(worst_weights(_checked(losses, epsilon), epsilon), losses)


def worst_cluster_loss(losses: Any, X: Any, clusters: int = 50, *, seed: int = 0) -> float:
    """The largest mean of `losses` in any of the k-means clusters of the rows `X`."""
    from sklearn.cluster import KMeans  # a slow import

    values, rows = _checked(losses).numpy(), as_finite(X, "X", "cpu")
    if rows.shape[:1] != values.shape or not 1 <= clusters <= len(values):
        raise InputError(
            f"X needs a row for each of the {len(values):,} losses, and clusters must be from 1 to that. "
            f"Got shape {tuple(rows.shape)} and {clusters}."
        )
    found = KMeans(clusters, n_init=1, random_state=seed).fit_predict(rows.reshape(len(rows), -1).numpy())
    sizes = np.bincount(found)
    return float((np.bincount(found, values)[sizes > 0] / sizes[sizes > 0]).max())


def _checked(losses: Any, epsilon: float = 0) -> Tensor:
    values = as_finite(losses, "losses", "cpu")
    if values.numel() == 0 or values.squeeze().ndim > 1:
        raise InputError(f"losses must hold one number for each of at least one row, got {tuple(values.shape)}.")
    if not 0 <= epsilon < math.inf:
        raise InputError(f"epsilon must be finite and at least 0, got {epsilon}.")
    return values.flatten()
