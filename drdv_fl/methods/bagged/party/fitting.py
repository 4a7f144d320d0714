"""Fitting a party's bagged model so that it is safe to hand to its peers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import BaseDecisionTree, DecisionTreeClassifier, DecisionTreeRegressor

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.estimators import is_boosted
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_ENSEMBLE_BYTES, MAX_JUDGED_ROWS, MAX_LEARNERS, Task
from drdv_fl.methods.bagged.learners.bag import Bag, check_weighted_bags, last_step, read_bag
from drdv_fl.methods.bagged.learners.dense import Dense
from drdv_fl.methods.bagged.learners.ensemble import Ensemble, Layout
from drdv_fl.methods.bagged.learners.trees import MAX_DEPTH, NODE_BYTES, Trees
from drdv_fl.methods.bagged.party.boosting import FOLDS, booster_settings, fit_boosters
from drdv_fl.methods.bagged.party.copies import find_copies
from drdv_fl.methods.bagged.party.table import Table

# What scikit-learn's estimators call the training rows that they keep.
STORED_ROWS = ("support_vectors_", "n_samples_fit_", "X_fit_", "X_train_", "X_")
CHECKED_ROWS = 64


@dataclass(frozen=True)
class OutOfBag:
    """What a party keeps to itself between fitting and judging."""

    judged: NDArray[np.int64]  # the rows on which it judges
    predictions: NDArray[np.float64]  # of its own learners that saw neither the row nor a copy, (judged, outputs)
    repeats: NDArray[np.float64]  # ()


def bagged_task(model: Any) -> tuple[Any, Task]:
    """The estimator that `model` is or makes, and its task."""
    estimator = model() if isinstance(model, type) or (callable(model) and not hasattr(model, "forward")) else model
    if is_boosted(estimator):
        return booster_settings(estimator)
    last = last_step(estimator)[1]
    if hasattr(last, "sampling_strategy"):
        raise PartyError(
            Flag.BAD_MODEL,
            f"A {type(last).__name__} resamples its rows, so a leaf could be copies of one patient. Use a random "
            "forest with class_weight='balanced_subsample'.",
        )
    if not (hasattr(type(last), "estimators_samples_") and (is_classifier(last) or is_regressor(last))):
        raise PartyError(
            Flag.BAD_MODEL,
            f"Data-OOB needs a random forest, extra trees, a BaggingClassifier, a BaggingRegressor or XGBoost, got a "
            f"{type(last).__name__}. A linear model goes with DRDVStrategy, in no pipeline: scale in the loader.",
        )
    return estimator, "classification" if is_classifier(last) else "regression"


def fit_bagged(model: Any, table: Table, seed: int, min_leaf: int) -> tuple[Ensemble, OutOfBag]:
    """Fit a copy of `model`, with at least `min_leaf` patients in each leaf. The same seed gives the same."""
    rows = len(table.X)
    generator = np.random.default_rng(seed)
    judged = np.sort(generator.permutation(rows)[:MAX_JUDGED_ROWS])
    copies = find_copies(table.X, table.Y.argmax(1) if table.layout.classes else table.Y, judged)
    leaf = max(min_leaf, min(round(min_leaf * copies.repeats), rows // 2))
    if is_boosted(model):
        folds = generator.permutation(rows) % FOLDS
        folds[copies.mates] = folds[judged, None]
        trees, missed = fit_boosters(model, table, folds, leaf, int(generator.integers(2**31)))
        ensemble = _as_received(trees, table.layout)
        usable = (folds[copies.mates] == folds[judged, None]).all(1)[:, None] & (folds[judged, None] == missed)
    else:
        ensemble, bag = _fit_estimator(model, table, generator, leaf, min_leaf)
        usable = np.column_stack([~in_bag[copies.mates].any(1) for _, in_bag, _ in bag.members(rows)])
        if table.layout.classes:
            try:
                check_weighted_bags(last_step(model)[1], table.Y[judged].argmax(1), usable.sum(1) > 0)
            except InputError as error:
                raise PartyError(Flag.BAD_MODEL, str(error)) from None
    # A learner is usable for a row only if it saw neither the row nor a copy, (judged, learners).
    own = np.where(usable.any(1, keepdims=True), ensemble.predict(table.X[judged], usable), table.Y.mean(0))
    return ensemble, OutOfBag(judged, own, np.array(copies.repeats))


def _fit_estimator(
    model: Any, table: Table, generator: np.random.Generator, leaf: int, min_leaf: int
) -> tuple[Ensemble, Bag]:
    """For one of scikit-learn's, whose leaves get `leaf` rows."""
    estimator = _constrained(clone(model), table, int(generator.integers(2**31)), leaf)
    try:
        bag = _fit_on_draws(estimator, table, generator)
    except (ValueError, TypeError) as error:
        raise PartyError(Flag.BAD_MODEL, f"The model cannot be fitted: {error}") from error

    scalers, fitted = last_step(estimator)
    ensemble = _portable(bag, scalers, table.layout, min_leaf)
    sample = table.X[:CHECKED_ROWS]
    predict = estimator.predict_proba if table.layout.classes else estimator.predict
    first_draw = np.tile(np.arange(len(bag.learners)) < len(fitted.estimators_), (len(sample), 1))
    _check_same(ensemble.predict(sample, first_draw), predict(sample))
    return ensemble, bag


def _fit_on_draws(estimator: Any, table: Table, generator: np.random.Generator) -> Bag:
    """Divide the learners among the table's draws. `estimator` itself is left fitted with those of the first."""
    last = last_step(estimator)[1]
    draws = min(1 + len(table.others), last.n_estimators)
    first, *counts = (len(part) for part in np.array_split(np.arange(last.n_estimators), draws))
    last.set_params(n_estimators=first)
    scalers, fitted = last_step(estimator.fit(table.X, table.labels(table.Y)))
    bags = [read_bag(fitted, len(table.X))]
    for count, (X, Y) in zip(counts, table.others, strict=False):
        for scaler in scalers:
            X = scaler.transform(X)
        further = clone(fitted).set_params(n_estimators=count, random_state=int(generator.integers(2**31)))
        bags.append(read_bag(further.fit(X, table.labels(Y)), len(X)))
    learners = [learner for bag in bags for learner in bag.learners]
    features = [columns for bag in bags for columns in bag.features or ()]
    return Bag(learners, chain.from_iterable(bag.samples for bag in bags), features or None)


def _constrained(estimator: Any, table: Table, seed: int, leaf: int) -> Any:
    """The unfitted `estimator` with leaves of at least `leaf` rows, and small enough to be sent."""
    last = last_step(estimator)[1]
    if not 1 <= last.n_estimators <= MAX_LEARNERS:
        raise PartyError(Flag.BAD_MODEL, f"n_estimators must be from 1 to {MAX_LEARNERS}, got {last.n_estimators}.")
    takes_all_rows = last.max_samples is None or (last.max_samples == 1 and isinstance(last.max_samples, float))
    if takes_all_rows and not last.bootstrap:
        raise PartyError(Flag.BAD_MODEL, "No row would be out of bag. Give the model bootstrap=True.")
    if "min_samples_leaf" not in last.get_params() and last.estimator is None:
        # Naming its default tree lets that tree's leaves be set.
        last.set_params(estimator=DecisionTreeClassifier() if is_classifier(last) else DecisionTreeRegressor())
    leaf_bytes = 2 * NODE_BYTES + 4 * table.layout.outputs  # the leaf, one split, and its values in single precision
    leaves = int(0.95 * MAX_ENSEMBLE_BYTES / last.n_estimators / leaf_bytes)
    rules: dict[str, Callable[[Any], Any]] = {
        "min_samples_leaf": lambda given: max(leaf, math.ceil(given * len(table.X)) if given < 1 else given),
        "max_leaf_nodes": lambda given: min(given or leaves, leaves) if len(table.X) > leaves * leaf else given,
        "max_depth": lambda given: min(given or MAX_DEPTH, MAX_DEPTH),
        "random_state": lambda _: seed,
        "warm_start": lambda _: False,
    }
    changes = {}
    for path, given in estimator.get_params().items():
        setting = path.rpartition("__")[2]  # at any depth of a pipeline
        if setting in rules:
            changes[path] = rules[setting](given)
    return estimator.set_params(**changes)


def _portable(bag: Bag, scalers: list[Any], layout: Layout, min_leaf: int) -> Ensemble:
    """The fitted learners as plain arrays, checked as the other parties will check them."""
    own_scalers, first = last_step(bag.learners[0])
    name = type(first).__name__
    classes = layout.outputs if layout.classes else None
    columns = bag.features or [np.arange(layout.inputs)] * len(bag.learners)
    if any(hasattr(first, attribute) for attribute in STORED_ROWS):
        raise PartyError(Flag.BAD_MODEL, f"A {name} stores its rows, so it would hand patients to the other parties.")
    learners: Trees | Dense
    if isinstance(first, BaseDecisionTree) and not (scalers or own_scalers):
        smallest = min(tree.tree_.n_node_samples.min() for tree in bag.learners)
        if smallest < min_leaf:
            raise PartyError(Flag.TOO_FEW_ROWS, f"A tree has a leaf of {smallest} rows, and the least is {min_leaf}.")
        learners = Trees.of(bag.learners, columns, classes)
    elif hasattr(first, "coef_") or hasattr(first, "coefs_"):
        if not all(isinstance(step, StandardScaler) for step in (*scalers, *own_scalers)):
            raise PartyError(Flag.BAD_MODEL, "Of a pipeline's steps, only a StandardScaler can travel with a learner.")
        learners = Dense.of(bag.learners, columns, classes, layout.inputs, scalers)
    else:
        raise PartyError(
            Flag.BAD_MODEL,
            f"A {name} cannot travel without pickle. Use trees, in no pipeline, or linear models or MLPs.",
        )
    return _as_received(learners, layout)


def _as_received(learners: Trees | Dense, layout: Layout) -> Ensemble:
    try:
        return Ensemble.from_bytes(Ensemble(learners, layout).to_bytes())
    except InputError as error:
        raise PartyError(Flag.BAD_MODEL, f"The other parties would refuse this model: {error}.") from error


def _check_same(found: NDArray[Any], expected: NDArray[Any]) -> None:
    """Refuse an ensemble that does not predict what the fitted model is `expected` to."""
    if not np.allclose(found, np.reshape(expected, found.shape), rtol=0, atol=1e-3 * np.abs(expected).max()):
        raise PartyError(Flag.BAD_MODEL, "These learners predict in a way that cannot travel without pickle.")
