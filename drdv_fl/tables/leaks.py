"""The check that no predictor gives the target away."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

from drdv_fl.definitions.errors import InputError
from drdv_fl.tables.cells import Column

LEAK_ABOVE = 0.8  # the fraction of the target's variance that one column may explain
LEAK_SAMPLE = 10_000  # rows
WORTH_A_TREE = 0.5  # a column whose bins explain less of the variance is no leak
MIN_BIN_ROWS = 5
MAX_BINS = 1000


def refuse_leaks(columns: Iterable[Column], labels: NDArray[Any], classes: int | None) -> None:
    """Raise InputError if `find_leaks` finds any."""
    leaks = [f"{name!r} ({explained:.0%})" for name, explained in find_leaks(columns, labels, classes).items()]
    if leaks:
        raise InputError(
            f"These columns nearly give the target away, each explaining most of it alone: {', '.join(leaks)}. Drop "
            "them with --exclude, or keep them with --allow-leak if they really are known before the outcome."
        )


def find_leaks(columns: Iterable[Column], labels: NDArray[Any], classes: int | None) -> dict[str, float]:
    """The columns that alone explain nearly all of the target, with the part that each explains.

    A column's score is the two-fold cross-validated R², 1 - squared error / total sum of squares, of a small tree on
    that column. Held-out rows are needed, since a tree can memorise any column with many values.

    Parameters
    ----------
    columns : iterable of Column
    labels : array, shape (rows,)
        Or (rows, 2) for times and events, either of which a column may give away.
    classes : int or None
        The number of classes, or None for regression.
    """
    if labels.ndim == 2:
        columns = list(columns)
        return find_leaks(columns, labels[:, 0], None) | find_leaks(columns, labels[:, 1], None)
    rows = np.random.default_rng(0).permutation(len(labels))[:LEAK_SAMPLE]
    # Ranks keep a few huge bills from deciding the score.
    Y = np.eye(classes)[labels[rows]] if classes else pd.Series(labels[rows]).rank().to_numpy()[:, None]
    total = Y.var(axis=0).sum() * len(Y)
    leaks = {}
    for column in columns:
        codes = column.codes[rows]
        if _error_within_bins(codes, Y) < (1 - WORTH_A_TREE) * total:
            error = _held_out_error(codes[:, None], Y)
            if error < (1 - LEAK_ABOVE) * total:
                leaks[column.name] = float(1 - error / total)
    return leaks


def _error_within_bins(codes: NDArray[np.intp], Y: NDArray[Any]) -> float:
    """The squared error in Y, (rows, outputs), about its mean in each run of neighbouring `codes`.

    It takes a fraction of a tree's time. It is measured on the same rows, so it flatters a column.
    """
    _, distinct, counts = np.unique(codes, return_inverse=True, return_counts=True)
    bin_rows = max(MIN_BIN_ROWS, len(codes) // MAX_BINS)
    # Without a break before and after it, a common value would share a bin with its rare neighbours.
    bins = (counts.cumsum() // bin_rows + (counts >= bin_rows).cumsum() * 2 - (counts >= bin_rows))[distinct]
    sums = np.zeros((bins.max() + 1, Y.shape[1]))
    np.add.at(sums, bins, Y)
    return float(np.square(Y).sum() - (np.square(sums).sum(1) / np.bincount(bins).clip(min=1)).sum())


def _held_out_error(x: NDArray[np.intp], Y: NDArray[Any]) -> float:
    """The summed squared error in Y, (rows, outputs), when each half of x, (rows, 1), is predicted from the other."""
    tree = DecisionTreeRegressor(max_leaf_nodes=max(64, Y.shape[1]), min_samples_leaf=3, random_state=0)
    error = 0.0
    for train, test in KFold(n_splits=2).split(x):
        predicted = tree.fit(x[train], Y[train]).predict(x[test])
        error += np.square(predicted.reshape(len(test), -1) - Y[test]).sum()
    return error
