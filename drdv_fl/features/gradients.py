"""Per-row gradients of a model, each parameter by the fastest route that is right for it."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import starmap
from typing import TypeVar

import torch
from torch import Tensor, nn

from drdv_fl.features.channels_last import try_channels_last
from drdv_fl.features.general import looped_gradients, vmapped_gradients
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import ModelSource, forward, model_errors, private_copy
from drdv_fl.features.precision import exact_autograd
from drdv_fl.features.tape import Tape
from drdv_fl.features.terms import Dense, Gradient, dense_gradient
from drdv_fl.numerics.arrays import HOST, batch_bytes, slices

T = TypeVar("T")

TRIAL_ROWS = 2  # the model is first tried on this many rows
CHUNK_BYTES = 2**24
MAX_CHUNK_BYTES = 2**28
# Each pass reads all the weights, so a chunk's activations may take this many times their bytes.
CHUNK_PER_WEIGHTS = 4
ROW_OVERHEAD_BYTES = 2**12  # what a row takes besides its activations, such as its features
GLIBC_BLOCK_BYTES = 2**25 - 2**16


class RowGradients:
    """Gradients of a model's first output by its trainable parameters, for each input row.

    Whenever a chunk's graph has new shapes, three of its rows are computed again one at a time. A parameter keeps the
    fast route (`Tape`) only if the two agree. Otherwise it takes the general route, so a model that mixes or reorders
    rows still gets the right gradients.

    Parameters
    ----------
    model : torch.nn.Module or callable
        An instance is copied, and a factory is called under `seed`.
    rows : Inputs
        At least one example row, on which the model is tried.
    device : torch.device
        Where the model should run.

    Attributes
    ----------
    net : torch.nn.Module
        The private copy, in evaluation mode.
    outputs : int
        Its number of outputs for each row.
    parameters : dict
        Its trainable parameters, by name.
    device : torch.device
        Where it does run, which is the CPU if it fails on the device that was asked for.
    """

    def __init__(self, model: ModelSource, seed: int, rows: Inputs, device: torch.device) -> None:
        with exact_autograd(HOST):
            trial_rows = rows[:TRIAL_ROWS].finite()
            self.net, self.outputs = private_copy(model, seed, trial_rows, device)
            self.parameters = {name: p for name, p in self.net.named_parameters() if p.requires_grad}
            self.device = next(self.net.parameters()).device
            if self.device.type == "cpu":
                try_channels_last(self.net, trial_rows.to(self.net))
        _keep_freed_memory()
        self._can_vmap = True
        self._recurrent = any(isinstance(layer, nn.RNNBase) for layer in self.net.modules())
        self._layouts: dict[Hashable, dict[str, bool]] = {}  # by a tape's signature
        self._chunk_rows: dict[Hashable, int] = {}  # by the shapes of a row

    def map(self, use: Callable[[int, dict[str, Gradient]], T], rows: Inputs) -> list[T]:
        """Split `rows` into chunks whose gradients fit in memory, and return what `use` makes of each, in order.

        `use` gets the chunk's number of rows and each parameter's gradient. It is called in here so that it, too,
        multiplies factors in full precision.
        """
        with exact_autograd(self.device, self._recurrent):
            chunks = self._chunks(rows.finite().to(self.net))
            return list(starmap(use, chunks))

    def _chunks(self, rows: Inputs) -> Iterator[tuple[int, dict[str, Gradient]]]:
        if rows.shapes not in self._chunk_rows:
            self._chunk_rows[rows.shapes] = self._rows_per_chunk(rows[:1])
        for chunk in rows.split(self._chunk_rows[rows.shapes]):
            fast = self._fast(chunk)
            remaining = {name: parameter for name, parameter in self.parameters.items() if name not in fast}
            if remaining:
                yield from self._with_general(chunk, fast, remaining)
            else:
                yield len(chunk), fast

    def _with_general(
        self, chunk: Inputs, fast: dict[str, Gradient], remaining: Mapping[str, Tensor]
    ) -> Iterator[tuple[int, dict[str, Gradient]]]:
        """Add the `remaining` parameters to `fast`. Their gradients are dense, so the chunk is split further."""
        row_bytes = sum(parameter.nbytes for parameter in remaining.values())
        piece_rows = max(1, batch_bytes(self.device, MAX_CHUNK_BYTES // 2) // row_bytes)
        for piece in slices(len(chunk), piece_rows):
            rows = chunk[piece]
            gradients: dict[str, Gradient] = {}
            for name, values in self._general(remaining, rows).items():
                gradients[name] = [Dense(values)]
            for name, terms in fast.items():
                gradients[name] = [term[piece] for term in terms]
            yield len(rows), gradients

    def _rows_per_chunk(self, row: Inputs) -> int:
        """How many rows like this one fit in a chunk, judged by the activations that its forward pass saves."""
        weight_storages = {parameter.untyped_storage().data_ptr() for parameter in self.net.parameters()}
        activations: dict[int, Tensor] = {}  # by address, so that one which is saved twice counts once

        def record(tensor: Tensor) -> None:
            if tensor.layout == torch.strided and tensor.untyped_storage().data_ptr() not in weight_storages:
                activations[tensor.data_ptr()] = tensor

        with torch.autograd.graph.saved_tensors_hooks(record, lambda _: torch.empty(0)), model_errors(row):
            forward(self.net, row)
        row_bytes = ROW_OVERHEAD_BYTES + sum(tensor.nbytes for tensor in (*activations.values(), *row.tensors))
        weight_bytes = sum(parameter.nbytes for parameter in self.net.parameters())
        cpu_bytes = min(max(CHUNK_BYTES, CHUNK_PER_WEIGHTS * weight_bytes), MAX_CHUNK_BYTES)
        return max(2, batch_bytes(self.device, cpu_bytes) // row_bytes)

    def _fast(self, rows: Inputs) -> dict[str, Gradient]:
        """The gradients of those parameters that can take the fast route."""
        with model_errors(rows):
            tape = Tape(self.net, self.parameters, rows)
        signature = tape.signature
        if signature not in self._layouts:
            self._layouts[signature] = self._checked_layouts(tape, rows)
        gradients = {}
        for name, positions_first in self._layouts[signature].items():
            gradient = tape.gradient(name, positions_first)
            if gradient is not None:
                gradients[name] = gradient
        return gradients

    def _checked_layouts(self, tape: Tape, rows: Inputs) -> dict[str, bool]:
        """The parameters for which the tape agrees with autograd, and for each whether positions come before rows.

        The graph does not show which of the two layouts a flattened axis has, so both are tried.
        """
        candidates: dict[tuple[str, bool], Gradient] = {}
        for name in self.parameters:
            for positions_first in (False, True):
                gradient = tape.gradient(name, positions_first)
                if gradient is not None:
                    candidates[name, positions_first] = gradient

        for index in {0, len(rows) // 2, len(rows) - 1}:
            row = slice(index, index + 1)
            with model_errors(rows):
                expected = looped_gradients(self.net, self.parameters, rows[row])
            # Some gradients, such as that of attention's key bias, are nothing but rounding.
            floor = torch.stack([values.norm() for values in expected.values()]).norm() / 1000
            for (name, positions_first), gradient in list(candidates.items()):
                if not _agrees(gradient, row, self.parameters[name], expected[name], floor):
                    del candidates[name, positions_first]
        # Where both layouts agree, the one with the rows first comes later and stays.
        return dict(reversed(candidates.keys()))

    def _general(self, parameters: Mapping[str, Tensor], rows: Inputs) -> dict[str, Tensor]:
        """Dense gradients, (rows, entries), by `vmap` until it fails once, and by a loop from then on."""
        if self._can_vmap:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "There is a performance drop")
                    return vmapped_gradients(self.net, parameters, rows)
            except (RuntimeError, ValueError, NotImplementedError):
                self._can_vmap = False
        return looped_gradients(self.net, parameters, rows)


def _agrees(gradient: Gradient, row: slice, parameter: Tensor, expected: Tensor, floor: Tensor) -> bool:
    """Whether one row of `gradient` equals `expected`, (1, entries), relative to that one's norm plus `floor`."""
    # Rounding can move a unit across a ReLU's kink, so the tolerance goes by the root of the precision.
    tolerance = 10 * torch.finfo(expected.dtype).eps ** 0.5 * (expected.norm() + floor)
    try:
        found = dense_gradient([term[row] for term in gradient], 1, parameter)
        return found.shape == expected.shape and bool((found - expected).norm() <= tolerance)
    except RuntimeError:  # the factors' shapes do not fit together
        return False


def _keep_freed_memory() -> None:
    """Make glibc reuse one chunk's memory for the next, by allocating and freeing a block that is never touched.

    glibc returns freed memory to the system, to be faulted in again, unless it is under twice the largest block that it
    has seen freed. It ignores blocks over 32 MiB. See M_MMAP_THRESHOLD in mallopt(3). Without this, the small
    convolutional networks of benchmarks/features.py cause over 50 times the page faults, and take 4 to 14% longer.
    """
    torch.empty(GLIBC_BLOCK_BYTES, dtype=torch.uint8, device=HOST)
