"""Whatever a party's loader returns, as batches that hold each of its rows once and in a fixed order."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.utils import data as torch_data
from torch.utils.data import DataLoader, Dataset, IterableDataset

from drdv_fl.arrays import as_tensor
from drdv_fl.errors import InputError, PartyError
from drdv_fl.flags import Flag


def read_batches(data: Any, inputs: str | None, target: str | None, size: int) -> Iterator[tuple[Tensor, NDArray[Any]]]:
    """Batches of (inputs, labels) from `(X, y)`, a Dataset, a DataLoader, or loaders whose first one trains."""
    for batch in _raw_batches(data, size):
        x, y = _split(batch, inputs, target)
        try:
            rows = as_tensor(x, "The inputs")
        except InputError as error:
            raise PartyError(Flag.WRONG_SHAPE, str(error)) from error
        labels = _labels(y)
        _check_lengths(rows.shape, labels.shape)
        if len(rows):
            yield rows, labels


def _raw_batches(data: Any, size: int) -> Iterable[Any]:
    if isinstance(data, tuple | list):
        if data and (isinstance(data[0], DataLoader) or _is_dataset(data[0])):
            return _raw_batches(data[0], size)
        if len(data) == 2:
            x, y = (part if isinstance(part, Tensor) else _array(part) for part in data)
            _check_lengths(x.shape, y.shape)
            return ((x[start : start + size], y[start : start + size]) for start in range(0, len(x), size))
    if isinstance(data, DataLoader):
        return _without_shuffling(data, size)
    if _is_dataset(data):
        return DataLoader(data, batch_size=size)
    raise PartyError(
        Flag.WRONG_SHAPE, f"The data must be (X, y), a Dataset or a DataLoader, got a {type(data).__name__}."
    )


def _is_dataset(data: Any) -> bool:
    # Hugging Face datasets do not subclass torch's, but have its batched accessor.
    return isinstance(data, Dataset) or hasattr(data, "__getitems__")


def _without_shuffling(loader: DataLoader[Any], size: int) -> DataLoader[Any]:
    """A new loader over the rows that `loader` can draw. Its own sampler and generator are not advanced."""
    rows = None if isinstance(loader.dataset, IterableDataset) else _drawable_rows(loader)
    batch_size = None if loader.batch_sampler is None else size
    return DataLoader(loader.dataset, batch_size=batch_size, sampler=rows, collate_fn=loader.collate_fn)


def _drawable_rows(loader: DataLoader[Any]) -> Sequence[int]:
    """The indices that the loader's sampler chooses from, in order."""
    sampler: Any = loader.sampler
    if isinstance(loader.batch_sampler, torch_data.BatchSampler):
        sampler = loader.batch_sampler.sampler
    elif loader.batch_sampler is not None:
        sampler = [index for batch in loader.batch_sampler for index in batch]
    if isinstance(sampler, torch_data.SequentialSampler | torch_data.RandomSampler):
        return range(len(sampler.data_source))
    if isinstance(sampler, torch_data.WeightedRandomSampler):
        return sampler.weights.nonzero().flatten().tolist()
    indices = sampler.indices if isinstance(sampler, torch_data.SubsetRandomSampler) else list(sampler)
    return list(np.unique(np.asarray(indices)).tolist())


def _split(batch: Any, inputs: str | None, target: str | None) -> tuple[Any, Any]:
    if isinstance(batch, Mapping):
        if inputs not in batch or target not in batch:
            raise PartyError(
                Flag.WRONG_SHAPE,
                f"The batches are dicts with keys {list(batch)}. Name two of them with inputs= and target= "
                f"(got {inputs!r} and {target!r}).",
            )
        return batch[inputs], batch[target]
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        raise PartyError(Flag.WRONG_SHAPE, "Each batch must be a pair (inputs, labels) or a dict.")
    return batch[0], batch[1]


def _array(values: Any) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise PartyError(Flag.WRONG_SHAPE, "X and y must be rectangular arrays.") from error


def _labels(y: Any) -> NDArray[Any]:
    if isinstance(y, Tensor):
        return (y.double() if y.is_floating_point() else y).numpy(force=True)
    return _array(y)


def _check_lengths(inputs: tuple[int, ...], labels: tuple[int, ...]) -> None:
    if not inputs or inputs[:1] != labels[:1]:
        raise PartyError(
            Flag.WRONG_SHAPE,
            f"Each input row needs one label, got inputs of shape {tuple(inputs)} and labels of {tuple(labels)}.",
        )
