"""Data-OOB (Kwon and Zou, ICML 2023): a row's mean score under the learners whose bootstrap sample missed it."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.ensemble import IsolationForest
from sklearn.tree import BaseDecisionTree

from drdv_fl.definitions.errors import InputError
from drdv_fl.methods.bagged.learners.bag import CODED, last_step, read_bag

Score = Callable[[NDArray[Any], NDArray[Any]], Any]

THREADS_FROM_ROWS = 10_000  # joblib looks for results only every 10 ms
NETWORK_BATCH_ROWS = 1024


def data_oob(model: Any, X: Any, y: Any = None, *, score: Score | None = None, return_counts: bool = False) -> Any:
    """Each row's Data-OOB value. Low values mark rows that the rest of the data does not bear out.

    Parameters
    ----------
    model
        A fitted forest, bagging model or `IsolationForest` of scikit-learn, a pipeline that ends in one, a `Bag`, or
        an object with `estimators_` and `estimators_samples_`.
    X, y
        The data that it was fitted on, in the same order. An `IsolationForest` needs no `y`.
    score : callable or None
        From some rows' labels and one learner's predictions to a number for each row. By default it is 1 for the
        right class and else 0, or minus the squared error, averaged over several outputs. An isolation tree predicts
        a row's path length over the usual one, and that is its score.
    return_counts : bool
        Also return how many learners missed each row.

    Returns
    -------
    array of shape (n,)
        NaN for a row that was never out of bag.
    """
    transformers, model = last_step(model)
    rows = X.shape[0] if hasattr(X, "shape") else len(X)
    bag = read_bag(model, rows)
    labels = np.zeros(rows) if y is None and isinstance(model, IsolationForest) else _labels(y, rows, model)
    for transformer in transformers:
        X = transformer.transform(X)
    trees = all(isinstance(learner, BaseDecisionTree) for learner in bag.learners)
    inputs, classes = _inputs(X, model, trees), _holds_classes(model, bag.learners, labels)
    score = score or (_second if isinstance(model, IsolationForest) else _right if classes else _minus_squared_error)
    names = np.unique(labels) if classes and labels.dtype.kind not in "biuf" and not trees else None

    def scored(learner: Any, in_bag: NDArray[np.bool], columns: NDArray[np.intp] | None) -> tuple[Any, Any]:
        if not len(missed := np.flatnonzero(~in_bag)):
            return missed, 0
        part, truth = _take(inputs, missed, columns), labels[missed]
        if isinstance(model, IsolationForest):
            return missed, _checked(score(truth, _path_lengths(learner, part, model.max_samples_)), len(missed))
        predicted = _decoded(model, _predict(learner, part, truth, classes, names))
        if predicted.size != truth.size:
            raise InputError(f"A learner predicts shape {predicted.shape} for labels of shape {truth.shape}.")
        return missed, _checked(score(truth, predicted.reshape(truth.shape)), len(missed))

    totals, counts = np.zeros(rows), np.zeros(rows, dtype=np.int64)
    threads = Parallel(-1 if trees and rows >= THREADS_FROM_ROWS else 1, backend="threading", return_as="generator")
    for missed, scores in threads(delayed(scored)(*member) for member in bag.members(rows)):
        totals[missed] += scores
        counts[missed] += 1
    if not counts.any():
        raise InputError(
            "No row is out of bag: every learner was fitted on all of them. Fit the model with bootstrap=True, or "
            "with max_samples below the number of rows."
        )
    values = np.divide(totals, counts, out=np.full(rows, np.nan), where=counts > 0)
    return (values, counts) if return_counts else values


def _labels(y: Any, rows: int, model: Any) -> NDArray[Any]:
    labels = _array(y)
    if labels.shape[:1] != (rows,) or labels.ndim > 2:
        raise InputError(f"y must hold the labels of the {rows:,} rows of X, got shape {labels.shape}.")
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if (labels != labels).any():
        raise InputError("y has missing labels, so the model cannot have been fitted on it.")
    if isinstance(model, CODED):
        known = [model.classes_] if isinstance(model.classes_, np.ndarray) else model.classes_
        columns = labels.reshape(rows, -1).T
        if len(known) != len(columns) or any(set(c.tolist()) - set(k.tolist()) for c, k in zip(columns, known)):  # noqa: B905
            raise InputError(f"y holds labels that the model was not fitted on. Its classes are {known!r:.200}.")
    return labels


def _inputs(X: Any, model: Any, trees: bool) -> Any:
    """`X` as the model gave it to its learners."""
    if hasattr(X, "columns") and (fitted := getattr(model, "feature_names_in_", None)) is not None:
        if missing := [name for name in fitted if name not in X.columns]:
            raise InputError(f"X lacks the column {missing[0]!r}, which the model was fitted on.")
        X = X[fitted].to_numpy(np.float32, na_value=np.nan) if trees else X[fitted].to_numpy()
    if sparse.issparse(X):
        X = sparse.csr_matrix(X, dtype=np.float32 if trees else None)
    elif trees or not (hasattr(X, "iloc") or _is_torch(X, "Tensor")):
        X = np.asarray(X, dtype=np.float32 if trees else None, order="C")
    if (width := getattr(model, "n_features_in_", None)) and X.shape[1:] != (width,):
        raise InputError(f"The model was fitted on {width} columns, but X has shape {X.shape}.")
    return X


def _holds_classes(model: Any, learners: Any, labels: NDArray[Any]) -> bool:
    for estimator in (model, *learners[:1]):
        if hasattr(estimator, "__sklearn_tags__") and (is_classifier(estimator) or is_regressor(estimator)):
            return bool(is_classifier(estimator))
    return labels.dtype.kind != "f"


def _take(X: Any, rows: NDArray[np.intp], columns: NDArray[np.intp] | None) -> Any:
    part = X.take(rows, axis=0) if hasattr(X, "iloc") or isinstance(X, np.ndarray) else X[rows]
    return part if columns is None else getattr(part, "iloc", part)[:, columns]


def _predict(learner: Any, X: Any, truth: NDArray[Any], classes: bool, names: NDArray[Any] | None) -> NDArray[Any]:
    if isinstance(learner, BaseDecisionTree) and isinstance(X, np.ndarray):
        return np.asarray(learner.predict(X.astype(np.float32, copy=False), check_input=False))
    if hasattr(learner, "predict") or not _is_torch(learner, "Module"):
        return _array(getattr(learner, "predict", learner)(X))
    from drdv_fl.features.model import run_network  # only those who bring a network pay for importing torch

    outputs = run_network(learner, X, NETWORK_BATCH_ROWS)
    if not classes:
        return outputs
    # One output for each label is a logit, and several are the scores of the classes.
    codes = (outputs > 0).astype(int) if outputs.size == truth.size else outputs.argmax(1)
    if names is None and not 0 <= truth.min() <= truth.max() < max(2, outputs.shape[1]):
        raise InputError(f"A network's classes are numbered from 0 to {max(2, outputs.shape[1]) - 1}, unlike y's.")
    if names is not None and len(names) != max(2, outputs.shape[1]):
        raise InputError(f"y has {len(names)} classes, but the network has {outputs.shape[1]} outputs.")
    return np.asarray(codes if names is None else names[codes])


def _decoded(model: Any, predicted: NDArray[Any]) -> NDArray[Any]:
    if not isinstance(model, CODED):
        return predicted
    codes = predicted.astype(np.intp)
    if isinstance(model.classes_, np.ndarray):
        return np.asarray(model.classes_[codes])
    return np.column_stack([names[column] for names, column in zip(model.classes_, codes.T, strict=True)])


def _path_lengths(tree: Any, X: Any, bag_rows: int) -> NDArray[np.float64]:
    """How many splits isolate each row, over the number that is usual. The anomaly score is 2 to minus its mean."""

    def usual(rows: Any) -> Any:
        return np.where(rows > 2, 2 * (np.log(np.maximum(rows - 1, 1)) + np.euler_gamma) - 2 + 2 / rows, rows - 1)

    lengths = tree.tree_.compute_node_depths() - 1 + usual(tree.tree_.n_node_samples)
    return np.asarray(lengths[tree.apply(X)] / max(1, usual(bag_rows)))


def _right(truth: NDArray[Any], predicted: NDArray[Any]) -> Any:
    return truth == predicted


def _minus_squared_error(truth: NDArray[Any], predicted: NDArray[Any]) -> Any:
    return -np.square(truth.astype(float) - predicted)


def _second(_: NDArray[Any], predicted: NDArray[Any]) -> Any:
    return predicted


def _checked(scores: Any, rows: int) -> NDArray[np.float64]:
    values = np.asarray(scores, dtype=float)
    if values.shape[:1] != (rows,) or np.isnan(values).any():
        raise InputError(f"score must give a number, not NaN, for each of {rows:,} rows. Got shape {values.shape}.")
    return values if values.ndim == 1 else np.asarray(values.reshape(rows, -1).mean(1))


def _array(values: Any) -> NDArray[Any]:
    return np.asarray(values.numpy(force=True) if _is_torch(values, "Tensor") else values)


def _is_torch(value: Any, kind: str) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor if kind == "Tensor" else torch.nn.Module)
