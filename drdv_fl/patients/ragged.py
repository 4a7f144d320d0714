"""Items of different shapes, such as bags of instances, which cannot be stacked into one batch."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from torch.utils.data import default_collate


class ByShape(list[Any]):
    """Several batches in the place of one, each of which holds the items of one shape."""


def collate_by_shape(items: Sequence[Any]) -> Any:
    """As torch's default, which is tried first since looking at every item's shapes is slow."""
    try:
        return default_collate(list(items))
    except RuntimeError:
        alike = defaultdict(list)
        for item in items:
            alike[_shapes(item)].append(item)
        return ByShape(map(default_collate, alike.values()))


def _shapes(item: Any) -> Hashable:
    if isinstance(item, Mapping):
        item = list(item.values())
    return tuple(map(_shapes, item)) if isinstance(item, tuple | list) else tuple(getattr(item, "shape", ()))
