"""The check that rows are those on which a bagged model was fitted, in that order, as far as its trees show it."""

from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import ensemble
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import BaseDecisionTree

from drdv_fl.definitions.errors import InputError
from drdv_fl.methods.bagged.learners.bag import CODED, Bag, resamples
from drdv_fl.rows.learners import decoded, take

# These fit each tree on the very rows of its bag. Another ensemble may resample them first.
PLAIN = (
    *CODED,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesRegressor,
    ensemble.BaggingRegressor,
    ensemble.IsolationForest,
)
ROUNDING = 0.01  # the part of the rows that a pipeline's rounding may move across a split
OTHER_VALUES = (
    "Such a step gave the model other values in the fit than it gives now. Call its fit_transform yourself, and pass "
    "the result and the bagged model alone."
)


def check_fitted_rows(model: Any, transformers: list[Any], bag: Bag, inputs: Any, labels: NDArray[Any]) -> None:
    """Raise InputError unless the first tree's bag, or after a warm start each tree's, fills its leaves as it did.

    Parameters
    ----------
    model, transformers
        The bagged model, and the steps of a pipeline before it.
    bag : Bag
        Its members are read, so it cannot be used again.
    inputs : array or sparse matrix of shape (rows, columns)
        As the learners take them.
    labels : array of shape (rows,) or (rows, outputs)
    """
    if any(map(_encodes_the_target, transformers)):
        raise InputError(f"The pipeline has a TargetEncoder. {OTHER_VALUES}")
    if not isinstance(model, PLAIN) or resamples(model):
        return
    grown = getattr(model, "warm_start", False)
    for tree, in_bag, columns in islice(bag.members(len(labels)), None if grown else 1):
        wrong = isinstance(tree, BaseDecisionTree) and _misfit(
            model, tree, in_bag, columns, inputs, labels, transformers
        )
        if not wrong:
            continue
        message = f"{wrong} that the model was fitted on, in that order. Was it sorted since?"
        if grown:
            message += " With warm_start, every tree must have been fitted on these very rows."
        if transformers:
            message += f" Or does a step's fit_transform differ from its transform? {OTHER_VALUES}"
        raise InputError(message)


def _misfit(
    model: Any, tree: Any, in_bag: NDArray[np.bool], columns: Any, inputs: Any, labels: NDArray[Any], transformers: Any
) -> str | None:
    """What does not fit the tree, as the start of a sentence, or None."""
    seen = np.flatnonzero(in_bag)
    leaves = tree.apply(take(inputs, seen, columns))
    nodes = tree.tree_
    is_leaf = nodes.children_left < 0

    # A leaf may get more rows than it had, since one of weight 0 takes no part in the fit.
    missing = (nodes.n_node_samples - np.bincount(leaves, minlength=nodes.node_count))[is_leaf].clip(min=0).sum()
    allowed = ROUNDING * len(seen) if transformers else 0
    if missing > allowed:
        return "X does not hold the rows"
    has_labels = not isinstance(model, ensemble.IsolationForest) and labels.ndim == 1 and tree.monotonic_cst is None
    if has_labels and _unexplained_leaves(model, nodes, leaves, labels[seen]) > allowed:
        return "y does not hold the labels"
    return None


def _unexplained_leaves(model: Any, nodes: Any, leaves: NDArray[np.intp], labels: NDArray[Any]) -> int:
    """How many leaves predict a class that none of their rows has, or a number above or below all their labels."""
    values = nodes.value[leaves, 0]  # for each row, (rows, classes or 1)
    if isinstance(model, CODED):
        at_most = at_least = decoded(model, values.argmax(1)) == labels
    else:
        numbers = labels.astype(float)
        rounding = 1e-6 * np.abs(numbers).max()
        at_most = values[:, 0] <= numbers + rounding
        at_least = values[:, 0] >= numbers - rounding
    explained = (np.bincount(leaves, at_most) > 0) & (np.bincount(leaves, at_least) > 0)
    return int(np.count_nonzero(np.bincount(leaves)) - explained.sum())


def _encodes_the_target(transformer: Any) -> bool:
    nested = transformer.get_params().values() if hasattr(transformer, "get_params") else ()
    return any(isinstance(step, TargetEncoder) for step in (transformer, *nested))
