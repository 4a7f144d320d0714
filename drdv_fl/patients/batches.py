"""Whatever a party's loader returns, as batches that hold each of its rows once and in a fixed order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.features.inputs import Inputs
from drdv_fl.patients.rereading import FirstReading
from drdv_fl.patients.samplers import drawable_items

# The entries of a dict batch that the model takes: one name, several names, or None if batches are not dicts.
Keys = str | Sequence[str] | None


def read_batches(data: Any, inputs: Keys, target: str | None, size: int) -> Iterator[tuple[Inputs, NDArray[Any]]]:
    """Read each of a party's rows once, in an order that no shuffling changes.

    Parameters
    ----------
    data : (X, y), Dataset, DataLoader, or a list or tuple of Datasets or DataLoaders
        Of several, only the first is read, since that is the one that trains. X may be an array, or a tuple or a
        dict of arrays for a model with several inputs.
    inputs, target
        Where batches are dicts, the keys of the model's inputs and of the labels.
    size : int
        The rows in a batch. A loader whose items are whole batches keeps its own.

    Yields
    ------
    rows : Inputs
        Never empty.
    labels : array, (rows, ...)

    Raises
    ------
    PartyError
        If `data` has another form, or the rows and the labels differ in number. After the last batch, if a second
        reading gives other rows.
    """
    source = _raw_batches(data, size)
    if not isinstance(source, DataLoader):  # arrays in memory
        yield from _parsed(source, inputs, target)
        return
    first_reading = FirstReading(stream=isinstance(source.dataset, IterableDataset))
    for rows, labels in _parsed(source, inputs, target):
        first_reading.add(rows)
        yield rows, labels
    first_reading.check(rows for rows, _ in _parsed(source, inputs, target))


def has_own_collation(data: Any) -> bool:
    """Whether a function of the user's joins the items of `data` into batches, and their order is fixed."""
    loader = _training_part(data)
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset):
        return False
    return loader.batch_sampler is not None and loader.collate_fn is not default_collate


def _parsed(batches: Iterable[Any], inputs: Keys, target: str | None) -> Iterator[tuple[Inputs, NDArray[Any]]]:
    for batch in batches:
        x, y = _split(batch, inputs, target)
        if isinstance(x, list):  # a loader collates a tuple of inputs into a list
            x = tuple(x)
        rows = Inputs.of(x)
        labels = label_array(y)
        _check_lengths(rows.tensors[0].shape, labels.shape)
        if len(rows):
            yield rows, labels


def label_array(y: Any) -> NDArray[Any]:
    """Labels from a tensor on any device, a pandas object or a list, as a NumPy array of the same shape."""
    if not isinstance(y, Tensor):
        return np.asarray(_array(y))
    if y.is_floating_point():
        y = y.double()  # NumPy has no bfloat16
    return np.asarray(y.numpy(force=True))


def _raw_batches(data: Any, size: int) -> Iterable[Any]:
    """Batches in whatever form `data` gives them: pairs or dicts."""
    data = _training_part(data)
    if isinstance(data, tuple | list) and len(data) == 2:
        return _sliced(data[0], _array(data[1]), size)
    if isinstance(data, DataLoader):
        return _without_shuffling(data, size)
    if _is_dataset(data):
        return DataLoader(data, batch_size=size)
    raise PartyError(
        Flag.WRONG_SHAPE, f"The data must be (X, y), a Dataset or a DataLoader, got a {type(data).__name__}."
    )


def _training_part(data: Any) -> Any:
    """The first of several Datasets or DataLoaders, and any other `data` as it is."""
    several = isinstance(data, tuple | list) and data and (isinstance(data[0], DataLoader) or _is_dataset(data[0]))
    return data[0] if several else data


def _sliced(X: Any, y: Any, size: int) -> Iterator[tuple[Any, Any]]:
    """Batches of arrays that are in memory. The inputs of each are a dict if X is one, and otherwise a tuple."""
    arrays = [_array(part) for part in _separate_inputs(X, y)]
    for array in arrays:
        _check_lengths(array.shape, y.shape)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        parts = tuple(array[rows] for array in arrays)
        x = dict(zip(X, parts, strict=True)) if isinstance(X, Mapping) else parts
        yield x, y[rows]


def _separate_inputs(X: Any, y: Any) -> Iterable[Any]:
    """Each of the model's inputs. A tuple holds several, unless it has one item for each label and so holds rows."""
    if isinstance(X, Mapping):
        return X.values()
    if isinstance(X, tuple) and (len(X),) != y.shape[:1]:
        return X
    return [X]


def _is_dataset(data: Any) -> bool:
    # Hugging Face datasets do not subclass torch's, but have its batched accessor.
    return isinstance(data, Dataset) or hasattr(data, "__getitems__")


def _without_shuffling(loader: DataLoader[Any], size: int) -> DataLoader[Any]:
    """A new loader over the rows that `loader` can draw. Its own sampler and generator are not advanced."""
    rows = None if isinstance(loader.dataset, IterableDataset) else drawable_items(loader)
    batch_size = None if loader.batch_sampler is None else size
    return DataLoader(loader.dataset, batch_size=batch_size, sampler=rows, collate_fn=loader.collate_fn)


def _split(batch: Any, inputs: Keys, target: str | None) -> tuple[Any, Any]:
    """One batch as its inputs and its labels."""
    if isinstance(batch, Mapping):
        return _split_dict(batch, inputs, target)
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        raise PartyError(Flag.WRONG_SHAPE, "Each batch must be a dict, or a pair: (x, y) or ((x1, x2), y).")
    return batch[0], batch[1]


def _split_dict(batch: Mapping[Any, Any], inputs: Keys, target: str | None) -> tuple[Any, Any]:
    keys = [inputs] if inputs is None or isinstance(inputs, str) else inputs
    if not all(key in batch for key in (*keys, target)):
        raise PartyError(
            Flag.WRONG_SHAPE,
            f"The batches are dicts with keys {list(batch)}. Name them with inputs= and target= "
            f"(got {inputs!r} and {target!r}).",
        )
    x = batch[inputs] if isinstance(inputs, str) else {key: batch[key] for key in keys}
    return x, batch[target]


def _array(values: Any) -> Any:
    """A tensor as it is, and anything else as a NumPy array."""
    try:
        return values if isinstance(values, Tensor) else np.asarray(values)
    except ValueError as error:
        raise PartyError(Flag.WRONG_SHAPE, "X and y must be rectangular arrays.") from error


def _check_lengths(inputs: tuple[int, ...], labels: tuple[int, ...]) -> None:
    if not inputs or inputs[:1] != labels[:1]:
        raise PartyError(
            Flag.WRONG_SHAPE,
            f"Each input row needs one label, got inputs of shape {tuple(inputs)} and labels of {tuple(labels)}.",
        )
