"""A batch of input rows: one tensor, or several as a tuple or a dict."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.numerics.arrays import all_finite, as_tensor, slices, to_device


@dataclass(frozen=True)
class Inputs:
    """A batch of input rows. Its length is their number, and an index selects rows.

    Attributes
    ----------
    tensors : tuple of tensors of shape (rows, ...)
        One for each input of the model.
    keys : tuple of str, or None
        The tensors' names in sorted order, if they came as a dict.
    """

    tensors: tuple[Tensor, ...]
    keys: tuple[str, ...] | None = None

    @classmethod
    def of(cls, rows: Any) -> "Inputs":
        """Convert a user's rows, or raise `PartyError` if their shapes do not fit.

        A tuple or a dict holds several inputs. Anything else, a list too, is one array of rows.
        """
        if isinstance(rows, Inputs):
            return rows
        keys = None
        if isinstance(rows, Mapping):
            keys = tuple(sorted(rows))
            parts = [rows[key] for key in keys]
        elif isinstance(rows, tuple):
            parts = list(rows)
        else:
            parts = [rows]
        try:
            tensors = tuple(as_tensor(part, "Each input") for part in parts)
        except InputError as error:
            raise PartyError(Flag.WRONG_SHAPE, str(error)) from error
        first_axes = {tensor.shape[:1] for tensor in tensors}
        if len(first_axes) != 1 or not tensors[0].ndim:
            shapes = [tuple(tensor.shape) for tensor in tensors]
            raise PartyError(Flag.WRONG_SHAPE, f"Each input needs the same rows on its first axis, got {shapes}.")
        return cls(tensors, keys)

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, rows: Any) -> "Inputs":
        return self.map(lambda tensor: tensor[rows])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Inputs":
        """The batch with `change` applied to each tensor."""
        return Inputs(tuple(map(change, self.tensors)), self.keys)

    def split(self, size: int) -> Iterator["Inputs"]:
        """Consecutive batches of at most `size` rows, which share this one's memory."""
        return (self[rows] for rows in slices(len(self), size))

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shape of one row in each tensor."""
        return tuple(tuple(tensor.shape[1:]) for tensor in self.tensors)

    def finite(self) -> "Inputs":
        """This batch itself. Raises `PartyError` if it holds NaN or infinity."""
        for tensor in self.tensors:
            if tensor.is_floating_point() and not all_finite(tensor):
                raise PartyError(Flag.NOT_FINITE, "The inputs hold NaN or infinite values. Fill or drop them first.")
        return self

    def to(self, net: nn.Module) -> "Inputs":
        """The batch on the network's device. Floats take its precision; integers stay, since they may be indices."""
        weight = next(net.parameters())

        def convert(tensor: Tensor) -> Tensor:
            moved = to_device(tensor, weight.device)
            return moved.to(weight.dtype) if tensor.is_floating_point() else moved

        return self.map(convert)

    def arguments(self, net: nn.Module) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments with which to call `net` on this batch.

        Several inputs are several arguments if `forward` takes them so, and otherwise one tuple or dict. The tensors
        are copies, since a model may change its input in place.
        """
        tensors = tuple(tensor.clone() for tensor in self.tensors)
        if self.keys is not None:
            named = dict(zip(self.keys, tensors, strict=True))
            return ((), named) if _accepts(net, (), named) else ((named,), {})
        if len(tensors) == 1 or _accepts(net, tensors, {}):
            return tensors, {}
        return (tensors,), {}


def _accepts(net: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Tensor]) -> bool:
    try:
        inspect.signature(net.forward).bind(*args, **kwargs)
    except (TypeError, ValueError):
        return False
    return True
