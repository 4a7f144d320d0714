"""Worst cases of a model's losses on single rows."""

import math
from typing import Any

import numpy as np
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import as_finite, as_given_type
from drdv_fl.rule.robust import worst_case, worst_weights


def drge(losses: Any, epsilon: float) -> float:
    """The largest mean of `losses` under any reweighting within chi-square distance `epsilon` of equal weights.

    This is the distributionally robust generalisation error of Lin et al. (ICML 2024), in the unit of the losses.

    Parameters
    ----------
    losses : array of shape (n,)
        A model's loss on each row.
    epsilon : float
        The radius, with chi2(Q, P) = E_P[(q/p - 1)^2]. At 0 the result is the plain mean.
    """
    return float(worst_case(_checked(losses, epsilon), epsilon))


def drge_weights(losses: Any, epsilon: float) -> Any:
    """The weights under which the mean of `losses` is their `drge`, which takes the same arguments.

    Returns
    -------
    array of shape (n,)
        They add up to 1; a tensor if `losses` is one, else a NumPy array.
    """
    return as_given_type(worst_weights(_checked(losses, epsilon), epsilon), losses)


def worst_cluster_loss(losses: Any, X: Any, clusters: int = 50, *, seed: int = 0) -> float:
    """The largest mean of `losses` in any of the k-means clusters of the rows `X`.

    Parameters
    ----------
    losses : array of shape (n,)
        A model's loss on each row.
    X : array of shape (n, ...)
        The rows. Each is flattened, and none is scaled.
    clusters : int
        From 1 to n.
    seed : int
        The seed of the clusters' starting centres.
    """
    from sklearn.cluster import KMeans  # a slow import

    values = _checked(losses).numpy()
    rows = as_finite(X, "X", "cpu")
    if rows.shape[:1] != values.shape or not 1 <= clusters <= len(values):
        raise InputError(
            f"X needs a row for each of the {len(values):,} losses, and clusters must be from 1 to that. "
            f"Got shape {tuple(rows.shape)} and {clusters}."
        )
    flat_rows = rows.reshape(len(rows), -1).numpy()
    assigned = KMeans(clusters, n_init=1, random_state=seed).fit_predict(flat_rows)
    sizes = np.bincount(assigned)
    totals = np.bincount(assigned, weights=values)
    occupied = sizes > 0
    return float((totals[occupied] / sizes[occupied]).max())


def _checked(losses: Any, epsilon: float = 0) -> Tensor:
    values = as_finite(losses, "losses", "cpu")
    if values.numel() == 0 or values.squeeze().ndim > 1:
        raise InputError(f"losses must hold one number for each of at least one row, got {tuple(values.shape)}.")
    if not 0 <= epsilon < math.inf:
        raise InputError(f"epsilon must be finite and at least 0, got {epsilon}.")
    return values.flatten()
