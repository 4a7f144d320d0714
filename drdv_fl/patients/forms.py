"""The data of other libraries, and arrays of different lengths, in the forms that are read."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset, IterableDataset, StackDataset

from drdv_fl.tables.arrays import TableArrays


def training_rows(data: Any) -> Any:
    """`data` as a tuple of arrays, a Dataset or a DataLoader, if it can be. Of several, the first one trains."""
    if isinstance(data, TableArrays) and data.patients is not None:
        return *data, data.patients
    if isinstance(data, tuple | list) and data and _is_whole(data[0]):
        data = data[0]
    if _is_matrix(data):
        return _dense(data.get_data()), data.get_label()
    if isinstance(data, tuple | list) and len(data) in (2, 3):
        return StackDataset(*data) if _is_ragged(data) else data
    if _is_batches(data) and not _is_torch(data):
        return DataLoader(_Batches(data), batch_size=None)
    return data


def is_dataset(data: Any) -> bool:
    # Hugging Face datasets do not subclass torch's, but have its batched accessor.
    return isinstance(data, Dataset) or hasattr(data, "__getitems__")


def _is_whole(data: Any) -> bool:
    """Whether `data` holds inputs and labels both."""
    return _is_torch(data) or _is_matrix(data) or hasattr(data, "as_numpy_iterator")


def _is_torch(data: Any) -> bool:
    return isinstance(data, DataLoader) or is_dataset(data)


def _is_matrix(data: Any) -> bool:
    """Whether it is XGBoost's DMatrix."""
    return hasattr(data, "get_data") and hasattr(data, "get_label")


def _is_batches(data: Any) -> bool:
    """Whether it can be read batch by batch, more than once, as a TensorFlow dataset can."""
    return isinstance(data, Iterable) and not (
        isinstance(data, Iterator | Mapping | str | tuple | list) or hasattr(data, "shape")
    )


def _is_ragged(arrays: Any) -> bool:
    """Whether X is a list with an array for each label, and those differ in shape."""
    X, *others = arrays
    if not isinstance(X, list) or not all(hasattr(part, "__len__") and len(part) == len(X) for part in others):
        return False
    return len({getattr(row, "shape", None) for row in X}) > 1


def _dense(sparse: Any) -> Any:
    """A DMatrix stores every value but the missing ones."""
    entries = sparse.tocoo()
    X = np.full(sparse.shape, np.nan, dtype=np.float32)
    X[entries.row, entries.col] = entries.data
    return X


class _Batches(IterableDataset[Any]):
    def __init__(self, batches: Any) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Any]:
        yield from self._batches.as_numpy_iterator() if hasattr(self._batches, "as_numpy_iterator") else self._batches
