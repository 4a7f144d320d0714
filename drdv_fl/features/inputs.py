"""A batch of input rows: one tensor, or several as a tuple or a dict."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.numerics.arrays import as_tensor, sent


@dataclass(frozen=True)
class Inputs:
    """Every tensor has the rows on its first axis."""

    tensors: tuple[Tensor, ...]
    keys: tuple[str, ...] | None = None

    @classmethod
    def of(cls, rows: Any) -> "Inputs":
        """A tuple or a dict holds several inputs. Anything else, a list too, is one array of rows."""
        if isinstance(rows, Inputs):
            return rows
        keys = tuple(sorted(rows)) if isinstance(rows, Mapping) else None
        parts = [rows[key] for key in keys] if keys is not None else rows if isinstance(rows, tuple) else [rows]
        try:
            tensors = tuple(as_tensor(part, "Each input") for part in parts)
        except InputError as error:
            raise PartyError(Flag.WRONG_SHAPE, str(error)) from error
        if len({tensor.shape[:1] for tensor in tensors}) != 1 or not tensors[0].ndim:
            shapes = [tuple(tensor.shape) for tensor in tensors]
            raise PartyError(Flag.WRONG_SHAPE, f"Each input needs the same rows on its first axis, got {shapes}.")
        return cls(tensors, keys)

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, rows: Any) -> "Inputs":
        return self.map(lambda tensor: tensor[rows])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Inputs":
        return Inputs(tuple(map(change, self.tensors)), self.keys)

    def split(self, size: int) -> Iterator["Inputs"]:
        return (self[start : start + size] for start in range(0, len(self), size))

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Of one row."""
        return tuple(tuple(tensor.shape[1:]) for tensor in self.tensors)

    def finite(self) -> "Inputs":
        for tensor in self.tensors:
            if tensor.is_floating_point() and tensor.numel() and not torch.stack(tensor.aminmax()).isfinite().all():
                raise PartyError(Flag.NOT_FINITE, "The inputs hold NaN or infinite values. Fill or drop them first.")
        return self

    def to(self, net: nn.Module) -> "Inputs":
        """On the network's device. Floats take its precision; integers stay, since they may be indices."""
        weight = next(net.parameters())
        return self.map(lambda x: sent(x, weight.device).to(weight.dtype if x.is_floating_point() else x.dtype))

    def arguments(self, net: nn.Module) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Several inputs are several arguments if `forward` takes that many, and else one tuple or dict.

        They are copies, since a model may change its input in place.
        """
        tensors = tuple(tensor.clone() for tensor in self.tensors)
        if self.keys is None and len(tensors) == 1:
            return tensors, {}
        named = dict(zip(self.keys or (), tensors, strict=False))
        spread = ((), named) if named else (tensors, {})
        try:
            inspect.signature(net.forward).bind(*spread[0], **spread[1])
        except (TypeError, ValueError):
            return (named or tensors,), {}
        return spread
