"""Features for single positions of a row, from one forward pass.

The gradient of a position's output by the last layer's weights is that layer's input there. The earlier layers would
need a backward pass for each position, so their inputs at the same place stand in for their gradients, as in
hypercolumns (Hariharan et al., CVPR 2015).
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MIN_FEATURES
from drdv_fl.features.hashing import axis_hash
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import model_errors, model_output
from drdv_fl.features.precision import exact_autograd
from drdv_fl.numerics.arrays import batch_bytes, slices, to_device

CHUNK_BYTES = 2**23  # of the largest tensor in a forward pass
CHANNELS_FIRST = ("Conv", "BatchNorm", "InstanceNorm", "GroupNorm", "PReLU")  # how torch's names for such begin


class PositionFeatures:
    """A function from input rows, and some positions in each, to the features of those positions.

    Parameters
    ----------
    net : torch.nn.Module
        A private copy, in evaluation mode.
    rows : Inputs
        At least one example row.
    axes : int
        How many axes the positions have.
    most : int
        The most features. A model with fewer channels in all its layers gets only that many.
    key, device
        As in `Features`.
    """

    def __init__(self, net: nn.Module, rows: Inputs, axes: int, most: int, key: bytes, device: torch.device) -> None:
        self.net = net
        self._axes = axes
        self._device = device
        widths = self._layer_widths(rows[[0] * 3])
        if not widths:
            raise PartyError(
                Flag.BAD_MODEL, f"The labels have {axes} axes of positions, and no layer's input has that many."
            )
        total = sum(widths.values())
        self.size = min(most, max(MIN_FEATURES, total))
        hashes = axis_hash(total, self.size, key, "positions", next(net.parameters()))
        # The last layer counts as much as all the others together.
        hashes.signs[total - list(widths.values())[-1] :] *= max(1, len(widths) - 1) ** 0.5
        buckets, signs = (part.split(list(widths.values())) for part in hashes)
        self._hashes = dict(zip(widths, zip(buckets, signs, strict=True), strict=True))

    def __call__(self, rows: Inputs, places: Tensor, grid: Sequence[int]) -> Tensor:
        """The features, (rows * samples, size), at the flat `places`, (rows, samples), of a `grid` of that shape."""
        rows = rows.finite().to(self.net)
        places = to_device(places, rows.tensors[0].device)
        row_bytes = self._bytes_for_each_input * max(tensor[0].numel() for tensor in rows.tensors)
        chunk_rows = max(1, int(batch_bytes(places.device, CHUNK_BYTES) / row_bytes))
        chunks = [self._features(rows[chunk], places[chunk], grid) for chunk in slices(len(rows), chunk_rows)]
        return to_device(torch.cat(chunks), self._device)

    def _features(self, rows: Inputs, places: Tensor, grid: Sequence[int]) -> Tensor:
        coordinates = torch.unravel_index(places, tuple(grid))
        row = torch.arange(len(rows), device=places.device)[:, None]
        features = next(self.net.parameters()).new_zeros(places.numel(), self.size)

        def add(layer: nn.Module, values: Tensor) -> None:
            if layer not in self._hashes or not self._lines_up(values, len(rows)):
                return
            sides = zip(coordinates, values.shape[1:-1], grid, strict=True)
            nearest = [(2 * coordinate + 1) * side // (2 * whole) for coordinate, side, whole in sides]
            chosen = values[row, *nearest].to(features)
            # Each layer of each row is brought to one scale, which so depends on no other patient.
            scales = chosen.square().sum(2, keepdim=True).mean(1, keepdim=True).sqrt()
            buckets, signs = self._hashes[layer]
            features.index_add_(1, buckets, (chosen * signs / torch.where(scales > 0, scales, 1)).flatten(0, 1))

        self._run(rows, add)
        return features

    def _layer_widths(self, rows: Inputs) -> dict[nn.Module, int]:
        """The channels of each layer whose input has the positions, in the order of their last use."""
        widths: dict[nn.Module, int] = {}
        largest = 0

        def note(layer: nn.Module, values: Tensor) -> None:
            nonlocal largest
            largest = max(largest, values.nbytes)
            if self._lines_up(values, len(rows)):
                widths.pop(layer, None)
                widths[layer] = values.shape[-1]

        output = self._run(rows.finite().to(self.net), note)
        self._bytes_for_each_input = max(largest, output.nbytes) / max(tensor.numel() for tensor in rows.tensors)
        return widths

    def _lines_up(self, values: Tensor, rows: int) -> bool:
        return values.ndim == self._axes + 2 and len(values) == rows

    def _run(self, rows: Inputs, use: Callable[[nn.Module, Tensor], None]) -> Tensor:
        """The output, after `use` has seen the input of each layer with parameters, with its channels last."""

        def hook(layer: nn.Module, args: tuple[Any, ...]) -> None:
            if args and isinstance(args[0], Tensor) and args[0].is_floating_point() and args[0].ndim > 2:
                use(layer, args[0].movedim(1, -1) if _has_channels_first(layer) else args[0])

        with ExitStack() as stack, exact_autograd(rows.tensors[0].device), torch.no_grad(), model_errors(rows):
            for layer in self.net.modules():
                if any(True for _ in layer.parameters(recurse=False)) and not any(layer.children()):
                    stack.enter_context(layer.register_forward_pre_hook(hook))
            return model_output(self.net, rows)


def _has_channels_first(layer: nn.Module) -> bool:
    own_kinds = (kind for kind in type(layer).__mro__ if kind.__module__.startswith("torch.nn."))
    return any(kind.__name__.startswith(CHANNELS_FIRST) for kind in own_kinds)
