"""Whatever a party's loader returns, as batches that hold each of its rows once and in a fixed order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, default_collate

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.features.inputs import Inputs
from drdv_fl.patients.forms import is_dataset
from drdv_fl.patients.hashing import Hashes, id_hashes
from drdv_fl.patients.ragged import ByShape, collate_by_shape
from drdv_fl.patients.rereading import FirstReading
from drdv_fl.patients.samplers import drawable_items

# The entries of a dict batch that the model takes: one name, several names, or None if batches are not dicts.
Keys = str | Sequence[str] | None


class BatchKeys(NamedTuple):
    """Where batches are dicts, the keys of the model's inputs, of the labels, and of any patient ids."""

    inputs: Keys = None
    target: str | None = None
    patient: str | None = None


class Batch(NamedTuple):
    """Input rows, their labels, (rows, ...), and a hash of each one's patient id, (rows,), if the data has ids."""

    rows: Inputs
    labels: NDArray[Any]
    patients: Hashes | None = None

    def select(self, positions: NDArray[np.intp]) -> "Batch":
        """The rows at these positions."""
        patients = None if self.patients is None else self.patients[positions]
        return Batch(self.rows[torch.from_numpy(positions)], self.labels[positions], patients)

    def copy(self) -> "Batch":
        """A batch that stays as it is when a loader fills the same buffer again."""
        return Batch(self.rows.map(torch.clone), self.labels.copy(), self.patients)

    @classmethod
    def joined(cls, batches: Sequence["Batch"]) -> "Batch":
        """The rows of `batches` of equal shapes, in their order."""
        by_input = zip(*(batch.rows.tensors for batch in batches), strict=True)
        rows = Inputs(tuple(torch.cat(parts) for parts in by_input), batches[0].rows.keys)
        ids = [batch.patients for batch in batches if batch.patients is not None]
        return cls(rows, np.concatenate([batch.labels for batch in batches]), np.concatenate(ids) if ids else None)


def read_batches(data: Any, keys: BatchKeys, size: int) -> Iterator[Batch]:
    """Read each of a party's rows once, in an order that no shuffling changes.

    Parameters
    ----------
    data : (X, y), (X, y, patient ids), Dataset or DataLoader
        As `training_rows` gives it. X may be an array, or a tuple or a dict of arrays for a model with several inputs.
    keys : BatchKeys
    size : int
        The rows in a batch. A loader whose items are whole batches keeps its own.

    Yields
    ------
    Batch
        Never empty. Either all have patient ids or none has.

    Raises
    ------
    PartyError
        If `data` has another form, or the rows and the labels differ in number. After the last batch, if a second
        reading gives other rows.
    """
    source = _raw_batches(data, size)
    if not isinstance(source, DataLoader):  # arrays in memory
        yield from _parsed(source, keys)
        return
    first_reading = FirstReading(stream=isinstance(source.dataset, IterableDataset))
    for batch in _parsed(source, keys):
        first_reading.add(batch.rows)
        yield batch
    first_reading.check(batch.rows for batch in _parsed(source, keys))


def in_memory(data: Any) -> bool:
    """Whether `data` is arrays, which cost nothing to read again."""
    return isinstance(data, tuple | list) and len(data) in (2, 3)


def has_own_collation(data: Any) -> bool:
    """Whether a function of the user's joins the items of `data` into batches, and their order is fixed."""
    if not isinstance(data, DataLoader) or isinstance(data.dataset, IterableDataset):
        return False
    return data.batch_sampler is not None and data.collate_fn is not default_collate


def _parsed(batches: Iterable[Any], keys: BatchKeys) -> Iterator[Batch]:
    has_ids = None if keys.patient is None else True  # unless a key asks for them, the first batch decides
    for batch in chain.from_iterable(x if isinstance(x, ByShape) else [x] for x in batches):
        x, y, *ids = _split(batch, keys)
        if has_ids is None:
            has_ids = bool(ids)
        if has_ids != bool(ids):
            raise PartyError(
                Flag.WRONG_SHAPE,
                "Every batch needs its patient ids: as the third part of (x, y, ids), or in a dict under the key that "
                "patient= names.",
            )
        if isinstance(x, list):  # a loader collates a tuple of inputs into a list
            x = tuple(x)
        rows = Inputs.of(x)
        labels = label_array(y)
        patients = [label_array(part) for part in ids]
        for array in (labels, *patients):
            _check_lengths(rows.tensors[0].shape, array.shape)
        if len(rows):
            yield Batch(rows, labels, *map(id_hashes, patients))


def label_array(y: Any) -> NDArray[Any]:
    """Labels from a tensor on any device, a pandas object or a list, as a NumPy array of the same shape."""
    if not isinstance(y, Tensor):
        array = np.asarray(_array(y))
        if array.dtype.names:  # as scikit-survival keeps an event and a time
            fields = sorted(array.dtype.names, key=lambda name: array.dtype[name].kind == "b")
            return np.stack([array[name] for name in fields], axis=-1)
        return array
    if y.is_floating_point():
        y = y.double()  # NumPy has no bfloat16
    return np.asarray(y.numpy(force=True))


def _raw_batches(data: Any, size: int) -> Iterable[Any]:
    """Batches in whatever form `data` gives them: tuples or dicts."""
    if in_memory(data):
        return _sliced(data[0], [_array(part) for part in data[1:]], size)
    if isinstance(data, DataLoader):
        return _without_shuffling(data, size)
    if is_dataset(data):
        return DataLoader(data, batch_size=size, collate_fn=collate_by_shape)
    raise PartyError(
        Flag.WRONG_SHAPE,
        f"The data must be (X, y), (X, y, patient ids), a Dataset or a DataLoader, got a {type(data).__name__}.",
    )


def _sliced(X: Any, others: list[Any], size: int) -> Iterator[tuple[Any, ...]]:
    """Batches of arrays that are in memory: X, and the `others`, which are the labels and perhaps the patient ids.

    The inputs of each are a dict if X is one, and otherwise a tuple.
    """
    y = others[0]
    arrays = [_array(part) for part in _separate_inputs(X, y)]
    for array in (*arrays, *others):
        _check_lengths(array.shape, y.shape)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        parts = tuple(array[rows] for array in arrays)
        x = dict(zip(X, parts, strict=True)) if isinstance(X, Mapping) else parts
        yield x, *(array[rows] for array in others)


def _separate_inputs(X: Any, y: Any) -> Iterable[Any]:
    """Each of the model's inputs. A tuple holds several, unless it has one item for each label and so holds rows."""
    if isinstance(X, Mapping):
        return X.values()
    if isinstance(X, tuple) and (len(X),) != y.shape[:1]:
        return X
    return [X]


def _without_shuffling(loader: DataLoader[Any], size: int) -> DataLoader[Any]:
    """A new loader over the rows that `loader` can draw. Its own sampler and generator are not advanced."""
    rows = None if isinstance(loader.dataset, IterableDataset) else drawable_items(loader)
    batch_size = None if loader.batch_sampler is None else size
    collate = collate_by_shape if loader.collate_fn is default_collate else loader.collate_fn
    return DataLoader(loader.dataset, batch_size=batch_size, sampler=rows, collate_fn=collate)


def _split(batch: Any, keys: BatchKeys) -> Sequence[Any]:
    """One batch as its inputs, its labels and, if it has them, its patient ids."""
    if isinstance(batch, Mapping):
        return _split_dict(batch, keys)
    if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
        raise PartyError(
            Flag.WRONG_SHAPE, "Each batch must be a dict, a pair such as (x, y) or ((x1, x2), y), or (x, y, ids)."
        )
    return batch


def _split_dict(batch: Mapping[Any, Any], keys: BatchKeys) -> Sequence[Any]:
    inputs, target, patient = keys
    input_keys = [inputs] if inputs is None or isinstance(inputs, str) else inputs
    others = [target] if patient is None else [target, patient]
    if not all(key in batch for key in (*input_keys, *others)):
        raise PartyError(
            Flag.WRONG_SHAPE,
            f"The batches are dicts with keys {list(batch)}. Name them with inputs= and target=, and any ids with "
            f"patient= (got {inputs!r}, {target!r} and {patient!r}).",
        )
    x = batch[inputs] if isinstance(inputs, str) else {key: batch[key] for key in input_keys}
    return x, *(batch[key] for key in others)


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
            f"Each input row needs one label, and one patient id if any has, got the shapes {tuple(inputs)} and "
            f"{tuple(labels)}.",
        )
