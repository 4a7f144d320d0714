"""The check that no feature gives the target away."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeRegressor

from drdv_fl.definitions.errors import InputError
from drdv_fl.tables.cells import Column

LEAK_ABOVE = 0.8
LEAK_SAMPLE = 10_000


def refuse_leaks(columns: Iterable[Column], labels: NDArray[Any], classes: int | None) -> None:
    """Refuse any column that alone explains nearly all of the target, on rows it was not fitted to."""
    rows = np.random.default_rng(0).permutation(len(labels))[:LEAK_SAMPLE]
    # Ranks keep a few huge bills from deciding the score.
    y = np.eye(classes)[labels[rows]] if classes else pd.Series(labels[rows]).rank().to_numpy()[:, None]
    halves = np.array_split(np.arange(len(rows)), 2)
    leaks = {}
    for column in columns:
        x, error = column.codes[rows, None], 0.0
        for train, test in (halves, halves[::-1]):
            tree = DecisionTreeRegressor(max_leaf_nodes=max(64, y.shape[1]), min_samples_leaf=3, random_state=0)
            error += np.square(tree.fit(x[train], y[train]).predict(x[test]).reshape(len(test), -1) - y[test]).sum()
        if error < (1 - LEAK_ABOVE) * (total := y.var(axis=0).sum() * len(y)):
            leaks[column.name] = 1 - error / total
    if leaks:
        named = ", ".join(f"{name!r} ({explained:.0%})" for name, explained in leaks.items())
        raise InputError(
            f"These columns nearly give the target away, each explaining most of it alone: {named}. Drop them with "
            "--exclude, or keep them with --allow-leak if they really are known before the outcome."
        )
