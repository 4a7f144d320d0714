"""Data-OOB (Kwon and Zou, ICML 2023): a row's mean score under the learners whose bootstrap sample missed it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble import IsolationForest
from sklearn.tree import BaseDecisionTree

from drdv_fl.definitions.errors import InputError
from drdv_fl.methods.bagged.learners.bag import CODED, check_weighted_bags, last_step, read_bag
from drdv_fl.rows.fitted_rows import check_fitted_rows
from drdv_fl.rows.learners import as_array, decoded, learner_inputs, path_lengths, predict, take

ENOUGH_BAGS = 10  # with fewer, many rows are in every bag by chance alone, and their NaN says so

Score = Callable[[NDArray[Any], NDArray[Any]], Any]

THREADS_FROM_ROWS = 10_000  # joblib looks for results only every 10 ms


def data_oob(model: Any, X: Any, y: Any = None, *, score: Score | None = None, return_counts: bool = False) -> Any:
    """Each row's Data-OOB value. Low values mark rows that the rest of the data does not bear out.

    Parameters
    ----------
    model
        A fitted forest, bagging model or `IsolationForest` of scikit-learn, a pipeline that ends in one, a `Bag`, or
        an object with `estimators_` and `estimators_samples_`.
    X : array, DataFrame or sparse matrix of shape (n, ...)
        The rows that it was fitted on, in the same order. Others are refused where its trees show it.
    y : array of shape (n,) or (n, outputs)
        Their labels. An `IsolationForest` needs none.
    score : callable or None
        From some rows' labels and one learner's predictions to a number for each row. By default it is 1 for the
        right class and else 0, or minus the squared error, averaged over several outputs. An isolation tree predicts
        a row's path length over the usual one, and that is its score.
    return_counts : bool
        Also return how many learners missed each row.

    Returns
    -------
    values : array of shape (n,)
        Each row's mean score under the learners that missed it, or NaN if it was never out of bag.
    counts : array of shape (n,)
        Only with `return_counts`.
    """
    transformers, model = last_step(model)
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    bag = read_bag(model, rows)
    isolation = isinstance(model, IsolationForest)
    labels = np.zeros(rows) if y is None and isolation else _checked_labels(y, rows, model)
    for transformer in transformers:
        X = transformer.transform(X)
    all_trees = all(isinstance(learner, BaseDecisionTree) for learner in bag.learners)
    inputs = learner_inputs(X, model, all_trees)
    check_fitted_rows(model, transformers, read_bag(model, rows), inputs, labels)
    classifies = _classifies(model, bag.learners, labels)
    score = score or _default_score(isolation, classifies)
    # A network's outputs stand for text labels in their sorted order.
    text_labels = labels.dtype.kind not in "biuf"
    class_names = np.unique(labels) if classifies and text_labels and not all_trees else None

    def score_learner(learner: Any, in_bag: NDArray[np.bool], columns: NDArray[np.intp] | None) -> tuple[Any, Any]:
        """The positions of the rows that the learner missed, and its score on each."""
        missed = np.flatnonzero(~in_bag)
        if not len(missed):
            return missed, 0
        missed_inputs = take(inputs, missed, columns)
        truth = labels[missed]
        if isolation:
            predicted = path_lengths(learner, missed_inputs, model.max_samples_)
        else:
            predicted = decoded(model, predict(learner, missed_inputs, truth, classifies, class_names))
            if predicted.size != truth.size:
                raise InputError(f"A learner predicts shape {predicted.shape} for labels of shape {truth.shape}.")
            predicted = predicted.reshape(truth.shape)
        return missed, _checked_scores(score(truth, predicted), len(missed))

    totals = np.zeros(rows)
    counts = np.zeros(rows, dtype=np.int64)
    # Trees predict without Python's global lock, so threads help. A generator keeps few learners' scores in memory.
    jobs = -1 if all_trees and rows >= THREADS_FROM_ROWS else 1
    threads = Parallel(jobs, backend="threading", return_as="generator")
    for missed, scores in threads(delayed(score_learner)(*member) for member in bag.members(rows)):
        totals[missed] += scores
        counts[missed] += 1
    if not counts.any():
        raise InputError(
            "No row is out of bag: every learner was fitted on all of them. Fit the model with bootstrap=True, or "
            "with max_samples below the number of rows."
        )
    if classifies and labels.ndim == 1 and getattr(model, "n_estimators", 0) >= ENOUGH_BAGS:
        check_weighted_bags(model, labels, counts > 0)
    values = np.divide(totals, counts, out=np.full(rows, np.nan), where=counts > 0)
    return (values, counts) if return_counts else values


def _checked_labels(y: Any, rows: int, model: Any) -> NDArray[Any]:
    """`y` as (rows,) or (rows, outputs). Raises `InputError` if `model` cannot have been fitted on it."""
    labels = as_array(y)
    if labels.shape[:1] != (rows,) or labels.ndim > 2:
        raise InputError(f"y must hold the labels of the {rows:,} rows of X, got shape {labels.shape}.")
    if labels.shape[1:] == (1,):
        labels = labels[:, 0]
    if (labels != labels).any():  # only NaN differs from itself
        raise InputError("y has missing labels, so the model cannot have been fitted on it.")
    if isinstance(model, CODED):
        known = [model.classes_] if isinstance(model.classes_, np.ndarray) else model.classes_
        if not _all_known(labels.reshape(rows, -1).T, known):
            raise InputError(f"y holds labels that the model was not fitted on. Its classes are {known!r:.200}.")
    return labels


def _all_known(columns: NDArray[Any], known: list[NDArray[Any]]) -> bool:
    """Whether each column of labels holds only the classes that are `known` for it."""
    if len(columns) != len(known):
        return False
    return all(set(column.tolist()) <= set(classes.tolist()) for column, classes in zip(columns, known, strict=True))


def _classifies(model: Any, learners: Any, labels: NDArray[Any]) -> bool:
    """Whether the labels are classes. The model or its first learner decides if it says, and else the labels' type."""
    for estimator in (model, *learners[:1]):
        if hasattr(estimator, "__sklearn_tags__") and (is_classifier(estimator) or is_regressor(estimator)):
            return bool(is_classifier(estimator))
    return labels.dtype.kind != "f"


def _default_score(isolation: bool, classifies: bool) -> Score:
    """Kwon and Zou's scores, which are correctness and minus the squared error, or an isolation tree's prediction."""
    if isolation:
        return lambda _, predicted: predicted
    if classifies:
        return lambda truth, predicted: truth == predicted
    return lambda truth, predicted: -np.square(truth.astype(float) - predicted)


def _checked_scores(scores: Any, rows: int) -> NDArray[np.float64]:
    """One score for each row, (rows,). Those of several outputs are averaged."""
    values = np.asarray(scores, dtype=float)
    if values.shape[:1] != (rows,) or np.isnan(values).any():
        raise InputError(f"score must give a number, not NaN, for each of {rows:,} rows. Got shape {values.shape}.")
    return values if values.ndim == 1 else np.asarray(values.reshape(rows, -1).mean(1))
