"""The target column as labels, and the check that no feature gives it away."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeRegressor

from drdv_fl.errors import InputError
from drdv_fl.limits import MAX_OUTPUTS
from drdv_fl.simulation.cells import Column
from drdv_fl.simulation.table import folded
from drdv_fl.summary.labels import Task

MAX_OBVIOUS_CLASSES = 10
LEAK_ABOVE = 0.8
LEAK_SAMPLE = 10_000


@dataclass(frozen=True)
class Target:
    labels: NDArray[Any]  # values, or class indices
    classes: int | None
    note: str


def read_target(column: Column, task: Task | None, positive: Sequence[str]) -> Target:
    """`column` must have no missing value."""
    name, count = column.name, len(column.values)
    if positive:
        if task == "regression":
            raise InputError("--positive makes two classes, so it cannot go with --task regression.")
        chosen = np.isin(column.codes, [_position(column, value) for value in positive])
        if chosen.all():
            raise InputError(f"--positive names every value of {name!r}, which leaves one class.")
        return Target(chosen.astype(np.int64), 2, f"Target {name!r}: whether it is one of {list(positive)}.")
    if count < 2:
        raise InputError(f"The target {name!r} has only one value, so there is nothing to learn.")
    if task is None and column.is_whole and count > MAX_OBVIOUS_CLASSES:
        raise InputError(
            f"The target {name!r} holds {count:,} different integers, which may be amounts or class codes. "
            "Pass --task regression or --task classification, or --positive VALUE,... for two classes."
        )
    if task == "regression" or (task is None and column.is_numeric and not column.is_whole and count > 2):
        if not column.is_numeric:
            raise InputError(f"--task regression needs numbers, but {name!r} holds text, {_sample(column)}.")
        return Target(column.numbers(), None, f"Target {name!r}: a number (regression).")
    if count > MAX_OUTPUTS:
        raise InputError(f"The target {name!r} has {count:,} classes, and the limit is {MAX_OUTPUTS}.")
    return Target(column.codes.astype(np.int64), count, f"Target {name!r}: {count} classes, {_sample(column)}.")


def _position(column: Column, value: str) -> int:
    wanted = pd.to_numeric(value, errors="coerce") if column.is_numeric else folded(value)
    if not (found := np.flatnonzero(column.values == wanted)).size:
        raise InputError(f"--positive names {value!r}, but {column.name!r} holds {_sample(column)}.")
    return int(found[0])


def _sample(column: Column) -> str:
    shown = [f"{value:g}" if column.is_numeric else f"{value!r:.30}" for value in column.values[:MAX_OBVIOUS_CLASSES]]
    return ", ".join(shown) + (" and more" if len(column.values) > len(shown) else "")


def refuse_leaks(columns: Sequence[Column], target: Target) -> None:
    """Refuse any column that alone explains nearly all of the target, on rows it was not fitted to."""
    rows = np.random.default_rng(0).permutation(len(target.labels))[:LEAK_SAMPLE]
    labels = target.labels[rows]
    # Ranks keep a few huge bills from deciding the score.
    y = np.eye(target.classes)[labels] if target.classes else pd.Series(labels).rank().to_numpy()[:, None]
    halves = np.array_split(np.arange(len(rows)), 2)
    leaks = {}
    for column in columns:
        x, error = column.numbers()[rows, None], 0.0
        x = pd.DataFrame(x).rank(method="dense").fillna(0).to_numpy()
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
