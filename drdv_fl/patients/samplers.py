"""Which items of its Dataset a DataLoader can draw, whatever its sampler."""

from collections.abc import Callable, Iterable, Sequence, Sized
from itertools import chain
from typing import Any, cast

from torch.utils import data as torch_data
from torch.utils.data import DataLoader

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag

MAX_EPOCHS = 4000
PATIENCE = 4  # the search ends after this many times the epochs that it took to find the last new item


def drawable_items(loader: DataLoader[Any]) -> Sequence[int]:
    """The indices that the loader's sampler chooses from, in order. No sampler of torch's own is advanced."""
    sampler: Any = loader.sampler
    batches = loader.batch_sampler
    size = len(cast(Sized, loader.dataset)) if hasattr(loader.dataset, "__len__") else None
    if isinstance(batches, torch_data.BatchSampler):
        sampler = batches.sampler
    elif batches is not None:
        return _collected(lambda: chain.from_iterable(batches), size)

    if isinstance(sampler, torch_data.SequentialSampler | torch_data.RandomSampler):
        return range(len(sampler.data_source))
    if isinstance(sampler, torch_data.WeightedRandomSampler):
        return sampler.weights.nonzero().flatten().tolist()
    if isinstance(sampler, torch_data.SubsetRandomSampler):
        return sorted(set(map(int, sampler.indices)))
    return _collected(lambda: sampler, size)


def _collected(epoch: Callable[[], Iterable[Any]], size: int | None) -> list[int]:
    """Every index that a sampler of an unknown kind draws, over as many epochs as it takes to see them all.

    One epoch of Poisson sampling misses a third of the items. Reading the whole Dataset instead would take in those
    that a sampler leaves out on purpose. If each of n items is drawn with chance p, the last is found after about
    ln(n) / p epochs, so one is still missing after k times as many with a chance of about n^(1 - k).
    """
    found: set[int] = set()
    last_new = 1
    for number in range(1, MAX_EPOCHS + 1):
        before = len(found)
        found.update(map(int, epoch()))
        if len(found) > before:
            last_new = number
        if len(found) == size or number >= PATIENCE * last_new:
            return sorted(found)
    raise PartyError(
        Flag.RANDOM_ROWS, f"The sampler still draws new items after {last_new:,} epochs. Hand over the Dataset itself."
    )
