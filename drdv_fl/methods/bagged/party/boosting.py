"""XGBoost as a bag of boosters, each of which misses one fold of the patients.

They are fitted under the squared error, which the rule judges by. Each patient then has a weight of exactly 1, so that
`min_child_weight` counts patients, and a booster is a plain sum of trees, which travels as any forest does.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_ENSEMBLE_BYTES, MAX_LEARNERS, Task
from drdv_fl.methods.bagged.learners.trees import MAX_DEPTH, NODE_BYTES, Trees
from drdv_fl.methods.bagged.party.table import Table

FOLDS = 5
ROUNDS = 100  # unless the model names its n_estimators
TASKS: dict[str, Task] = {
    "binary": "classification",
    "multi": "classification",
    "reg": "regression",
    "count": "regression",
}
# The settings that shape a tree. The others concern the loss, the weights of rows or the device.
SETTINGS = {
    *("eta", "learning_rate", "max_depth", "max_leaves", "grow_policy", "max_bin", "nthread", "n_jobs"),
    *("colsample_bytree", "colsample_bylevel", "colsample_bynode", "lambda", "reg_lambda"),
}


def booster_settings(model: Any) -> tuple[dict[str, Any], Task]:
    """From an XGBoost estimator, or the parameters of `xgboost.train`, to those parameters and the task."""
    given = dict(model) if isinstance(model, Mapping) else model.get_params()
    objective = given.get("objective") or "reg:squarederror"
    task = TASKS.get(objective.partition(":")[0]) if isinstance(objective, str) else None
    if task is None:
        raise PartyError(
            Flag.BAD_MODEL,
            f"The objective {objective!r} says nothing of the labels. For the valuation, name 'binary:logistic', "
            "'multi:softprob' or 'reg:squarederror'. Survival takes the last, with task='survival'.",
        )
    return {name: value for name, value in given.items() if value is not None}, task


def fit_boosters(
    given: Mapping[str, Any], table: Table, folds: NDArray[np.int64], leaf: int, seed: int
) -> tuple[Trees, NDArray[np.int64]]:
    """The trees of all the boosters, and for each tree the fold that it missed. `folds` are the rows', (rows,)."""
    try:
        import xgboost
    except ImportError:
        raise PartyError(Flag.BAD_MODEL, "XGBoost is not installed. It comes with drdv-fl[xgboost].") from None

    outputs = table.layout.outputs
    # With two classes, one column is fitted, and it moves their probabilities in opposite directions.
    directions = np.array([[-1.0, 1.0]]) if table.layout.classes and outputs == 2 else np.eye(outputs)
    rounds = min(given.get("n_estimators", ROUNDS), MAX_LEARNERS // (FOLDS * len(directions)))
    if rounds < 1:
        raise PartyError(Flag.BAD_MODEL, f"XGBoost can be valued on at most {MAX_LEARNERS // FOLDS} classes.")
    leaves = int(0.95 * MAX_ENSEMBLE_BYTES / (FOLDS * rounds * len(directions)) / (2 * NODE_BYTES + 4 * outputs))
    settings = {name: value for name, value in given.items() if name in SETTINGS}
    settings |= {"objective": "reg:squarederror", "tree_method": "hist", "base_score": 0.0, "seed": seed}
    settings["min_child_weight"] = max(leaf, given.get("min_child_weight", 0))
    settings["max_leaves"] = min(given.get("max_leaves") or leaves, leaves)
    settings["max_depth"] = min(given.get("max_depth", 6) or MAX_DEPTH, MAX_DEPTH)

    draws = [(table.X, table.Y), *table.others]
    parts = []
    for fold in range(FOLDS):
        X, Y = (array[folds != fold] for array in draws[fold % len(draws)])
        if len(X) < leaf:
            raise PartyError(Flag.TOO_FEW_ROWS, f"A booster would have {len(X)} patients, and a leaf needs {leaf}.")
        mean = Y.mean(0)
        try:
            rows = xgboost.DMatrix(X, (Y - mean)[:, -len(directions) :])
            model = json.loads(xgboost.train(settings, rows, rounds).save_raw("json"))
        except ValueError as error:
            raise PartyError(Flag.BAD_MODEL, f"The model cannot be fitted: {error}") from error
        model = model["learner"]["gradient_booster"]["model"]
        # An ensemble takes the mean of its trees, so each is scaled by their number.
        steps = len(model["trees"]) * directions[model["tree_info"]]
        parts += [_arrays_of(tree, mean, step) for tree, step in zip(model["trees"], steps, strict=True)]
    return Trees.joined(parts), np.arange(FOLDS).repeat(len(parts) // FOLDS)


def _arrays_of(tree: Mapping[str, Any], mean: NDArray[np.float64], step: NDArray[np.float64]) -> dict[str, Any]:
    """The fields of `Trees` for one tree of XGBoost's JSON, whose leaves add multiples of `step` to the `mean`."""
    children = np.column_stack([tree["left_children"], tree["right_children"]])
    leaf = children[:, 0] < 0
    conditions = np.array(tree["split_conditions"], dtype=np.float32)  # of a leaf, its value
    return {
        "children": np.where(leaf[:, None], np.arange(len(leaf))[:, None], children),
        "columns": np.where(leaf, 0, tree["split_indices"]),
        "thresholds": np.nextafter(conditions, np.float32(-np.inf)),  # there, an equal input goes right
        "missing_right": np.logical_not(tree["default_left"]),
        "values": mean + conditions[leaf, None] * step,
    }
