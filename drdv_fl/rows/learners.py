"""Running the single learners of a user's bagged model, on rows in the form in which the model gave them."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.tree import BaseDecisionTree

from drdv_fl.definitions.errors import InputError
from drdv_fl.methods.bagged.learners.bag import CODED

NETWORK_BATCH_ROWS = 1024


def learner_inputs(X: Any, model: Any, all_trees: bool) -> Any:
    """`X`, (rows, columns), as `model` gave it to its learners. Raises `InputError` if its columns do not fit.

    Trees compare in float32, so for them it is converted once here, and not again for each tree.
    """
    fitted_columns = getattr(model, "feature_names_in_", None)
    if hasattr(X, "columns") and fitted_columns is not None:
        missing = [name for name in fitted_columns if name not in X.columns]
        if missing:
            raise InputError(f"X lacks the column {missing[0]!r}, which the model was fitted on.")
        X = X[fitted_columns]
        X = X.to_numpy(np.float32, na_value=np.nan) if all_trees else X.to_numpy()

    dtype = np.float32 if all_trees else None
    if sparse.issparse(X):
        X = sparse.csr_matrix(X, dtype=dtype)
    elif all_trees or not (hasattr(X, "iloc") or _is_tensor(X)):
        X = np.asarray(X, dtype=dtype, order="C")

    width = getattr(model, "n_features_in_", None)
    if width and X.shape[1:] != (width,):
        raise InputError(f"The model was fitted on {width} columns, but X has shape {X.shape}.")
    return X


def take(X: Any, rows: NDArray[np.intp], columns: NDArray[np.intp] | None) -> Any:
    """The rows and the columns (all, for None) at those positions of an array, a DataFrame or a sparse matrix."""
    is_frame = hasattr(X, "iloc")
    part = X.take(rows, axis=0) if is_frame or isinstance(X, np.ndarray) else X[rows]
    if columns is None:
        return part
    return part.iloc[:, columns] if is_frame else part[:, columns]


def predict(
    learner: Any, X: Any, truth: NDArray[Any], classifies: bool, class_names: NDArray[Any] | None
) -> NDArray[Any]:
    """One learner's predictions, with the rows of `X` on their first axis.

    Parameters
    ----------
    learner
        An object with `predict`, a function of the rows, or a torch network.
    truth : array of shape (rows,) or (rows, outputs)
        The rows' labels, which show how a network's outputs are to be read.
    classifies : bool
        Whether a network's outputs are turned into classes.
    class_names : array of shape (classes,), or None
        The names of those classes. With None they are numbered from 0.
    """
    if isinstance(learner, BaseDecisionTree) and isinstance(X, np.ndarray):
        return np.asarray(learner.predict(X.astype(np.float32, copy=False), check_input=False))
    if hasattr(learner, "predict"):
        return as_array(learner.predict(X))
    if not _is_network(learner):
        return as_array(learner(X))
    from drdv_fl.features.model import run_network  # only those who bring a network pay for importing torch

    outputs = run_network(learner, X, NETWORK_BATCH_ROWS)
    return _classes_of(outputs, truth, class_names) if classifies else outputs


def _classes_of(outputs: NDArray[np.float64], truth: NDArray[Any], class_names: NDArray[Any] | None) -> NDArray[Any]:
    """One output for each label is a logit, and several are the scores of the classes."""
    codes = (outputs > 0).astype(int) if outputs.size == truth.size else outputs.argmax(1)
    classes = max(2, outputs.shape[1])
    if class_names is None:
        if not 0 <= truth.min() <= truth.max() < classes:
            raise InputError(f"A network's classes are numbered from 0 to {classes - 1}, unlike y's.")
        return np.asarray(codes)
    if len(class_names) != classes:
        raise InputError(f"y has {len(class_names)} classes, but the network has {outputs.shape[1]} outputs.")
    return np.asarray(class_names[codes])


def decoded(model: Any, predicted: NDArray[Any]) -> NDArray[Any]:
    """A learner's predictions as labels. In scikit-learn's classifiers they are positions in the model's `classes_`."""
    if not isinstance(model, CODED):
        return predicted
    codes = predicted.astype(np.intp)
    if isinstance(model.classes_, np.ndarray):
        return np.asarray(model.classes_[codes])
    return np.column_stack([names[column] for names, column in zip(model.classes_, codes.T, strict=True)])


def path_lengths(tree: Any, X: Any, bag_rows: int) -> NDArray[np.float64]:
    """How many splits of an isolation tree isolate each row, (rows,), over the average for a tree on `bag_rows` rows.

    A leaf that still holds several rows adds the average for those. The anomaly score is 2 to the power of minus the
    mean over the trees (Liu, Ting and Zhou, Isolation Forest, ICDM 2008).
    """
    depths = tree.tree_.compute_node_depths() - 1  # scikit-learn counts the root as 1
    lengths = depths + _average_path_length(tree.tree_.n_node_samples)
    return np.asarray(lengths[tree.apply(X)] / max(1, _average_path_length(bag_rows)))


def _average_path_length(rows: Any) -> Any:
    """Liu, Ting and Zhou's c(n) = 2 H(n - 1) - 2 (n - 1) / n, the length of a failed search in a binary search tree."""
    harmonic = np.log(np.maximum(rows - 1, 1)) + np.euler_gamma
    return np.where(rows > 2, 2 * harmonic - 2 + 2 / rows, rows - 1)


def as_array(values: Any) -> NDArray[Any]:
    """`values` as a NumPy array, also from a tensor on a card."""
    return np.asarray(values.numpy(force=True) if _is_tensor(values) else values)


# Importing torch takes a second, and nothing can be one of its objects unless it is imported already.


def _is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _is_network(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.nn.Module)
