"""Per-row gradients of a model, each parameter by the fastest route that is right for it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import starmap
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from drdv_fl.features.general import looped_gradients, vmapped_gradients
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import ModelSource, blaming_the_model, exact_autograd, forward, private_copy
from drdv_fl.features.tape import Tape
from drdv_fl.features.terms import Formed, Gradient, formed, safe_with_channels_last, taken
from drdv_fl.numerics.arrays import HOST, batch_bytes

T = TypeVar("T")

PROBE_ROWS = 2
CHUNK_BYTES = 2**24
MAX_CHUNK_BYTES = 2**28
# glibc returns freed memory to the system, to be faulted in again for each chunk, unless it is under twice the largest
# block that it has seen freed. It ignores larger blocks than this.
GLIBC_BLOCK_BYTES = 2**25 - 2**16
# Each pass reads all the weights, so a chunk's activations are no fewer than this many times those.
CHUNK_PER_WEIGHTS = 4


class RowGradients:
    """Gradients of a model's first output by its trainable parameters, for each input row.

    Whenever a chunk's graph has new shapes, three of its rows are computed again one at a time. A parameter keeps the
    fast route only if the two agree, so a model that mixes or reorders rows falls back by itself.
    """

    def __init__(self, model: ModelSource, seed: int, rows: Inputs, device: torch.device) -> None:
        with exact_autograd(device):
            self.net, self.outputs = private_copy(model, seed, rows[:PROBE_ROWS].finite(), device)
            self.parameters = {name: p for name, p in self.net.named_parameters() if p.requires_grad}
            self.device = next(self.net.parameters()).device
            if self.device.type == "cpu":
                _try_channels_last(self.net, rows[:PROBE_ROWS].to(self.net))
        torch.empty(GLIBC_BLOCK_BYTES, dtype=torch.uint8, device=HOST)  # its pages are never touched
        self._can_vmap = True
        self._recurrent = any(isinstance(layer, nn.RNNBase) for layer in self.net.modules())
        self._layouts: dict[Any, dict[str, bool]] = {}  # by a tape's signature
        self._chunk_rows: dict[Any, int] = {}  # by the shapes of a row

    def map(self, use: Callable[[int, dict[str, Gradient]], T], rows: Inputs) -> list[T]:
        """Call `use` on the number of rows and the gradients of each chunk, which is small enough to hold in memory.

        Factors are multiplied out only then, so `use` runs in full precision too.
        """
        with exact_autograd(self.device, self._recurrent):
            return list(starmap(use, self._chunks(rows.finite().to(self.net))))

    def _chunks(self, rows: Inputs) -> Iterator[tuple[int, dict[str, Gradient]]]:
        if rows.shapes not in self._chunk_rows:
            self._chunk_rows[rows.shapes] = self._rows_at_once(rows[:1])
        for chunk in rows.split(self._chunk_rows[rows.shapes]):
            fast = self._fast(chunk)
            if not (rest := {name: p for name, p in self.parameters.items() if name not in fast}):
                yield len(chunk), fast
                continue
            size = max(1, batch_bytes(self.device, MAX_CHUNK_BYTES // 2) // sum(p.nbytes for p in rest.values()))
            for start, part in zip(range(0, len(chunk), size), chunk.split(size), strict=True):
                slow: dict[str, Gradient] = {name: [Formed(x)] for name, x in self._general(rest, part).items()}
                some = slice(start, start + size)
                yield len(part), slow | {name: [taken(term, some) for term in terms] for name, terms in fast.items()}

    def _rows_at_once(self, row: Inputs) -> int:
        """From the activations that one row's pass keeps."""
        weights, kept = {p.untyped_storage().data_ptr() for p in self.net.parameters()}, {}

        def count(tensor: Tensor) -> None:
            if tensor.layout == torch.strided and tensor.untyped_storage().data_ptr() not in weights:
                kept[tensor.data_ptr()] = tensor

        with torch.autograd.graph.saved_tensors_hooks(count, lambda _: torch.empty(0)):
            forward(self.net, row)
        on_cpu = max(CHUNK_BYTES, CHUNK_PER_WEIGHTS * sum(p.nbytes for p in self.net.parameters()))
        budget = batch_bytes(self.device, min(on_cpu, MAX_CHUNK_BYTES))
        return max(2, budget // (2**12 + sum(tensor.nbytes for tensor in (*kept.values(), *row.tensors))))

    def _fast(self, rows: Inputs) -> dict[str, Gradient]:
        with blaming_the_model(rows):
            tape = Tape(self.net, self.parameters, rows)
        if (signature := tape.signature) not in self._layouts:
            self._layouts[signature] = self._checked_layouts(tape, rows)
        found = {name: tape.gradient(name, layout) for name, layout in self._layouts[signature].items()}
        return {name: gradient for name, gradient in found.items() if gradient is not None}

    def _checked_layouts(self, tape: Tape, rows: Inputs) -> dict[str, bool]:
        """The parameters for which the tape agrees with the definition, and whether positions come before rows."""
        found = {(name, first): tape.gradient(name, first) for name in self.parameters for first in (False, True)}
        fast = {key: gradient for key, gradient in found.items() if gradient is not None}
        for row in {0, len(rows) // 2, len(rows) - 1}:
            slow = looped_gradients(self.net, self.parameters, rows[row : row + 1])
            # Some gradients, such as that of attention's key bias, are nothing but rounding.
            floor = torch.stack([value.norm() for value in slow.values()]).norm() / 1000
            for (name, first), gradient in list(fast.items()):
                agrees = False
                with suppress(RuntimeError):
                    values = formed([taken(term, slice(row, row + 1)) for term in gradient], 1, self.parameters[name])
                    agrees = _agree(values, slow[name], floor)
                if not agrees:
                    del fast[name, first]
        return dict(reversed(fast.keys()))

    def _general(self, parameters: dict[str, torch.nn.Parameter], rows: Inputs) -> dict[str, Tensor]:
        if self._can_vmap:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "There is a performance drop")
                    return vmapped_gradients(self.net, parameters, rows)
            except (RuntimeError, ValueError, NotImplementedError):
                self._can_vmap = False
        return looped_gradients(self.net, parameters, rows)


def _agree(fast: Tensor, slow: Tensor, floor: Tensor) -> bool:
    """Rounding can move a unit across a ReLU's kink, so the tolerance is the root of the precision."""
    tolerance = 10 * torch.finfo(slow.dtype).eps ** 0.5
    return fast.shape == slow.shape and bool((fast - slow).norm() <= tolerance * (slow.norm() + floor))


def _try_channels_last(net: nn.Module, rows: Inputs) -> None:
    """A CPU convolves and pools images faster in that layout, but a model that calls `view` may not run in it."""
    convolutions = [layer for layer in net.modules() if isinstance(layer, nn.Conv2d)]
    if not convolutions or not all(safe_with_channels_last(x.weight.shape, x.stride) for x in convolutions):
        return
    for layout in (torch.channels_last, torch.contiguous_format):
        for layer in convolutions:
            layer.weight.data = layer.weight.data.clone(memory_format=layout)
        with suppress(RuntimeError):
            forward(net, rows).sum().backward(inputs=[p for p in net.parameters() if p.requires_grad])
            break
    net.zero_grad()
