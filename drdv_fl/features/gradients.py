"""Per-row gradients of a model, each parameter by the fastest route that is right for it."""

import warnings
from collections.abc import Iterator

import torch
from torch import Tensor

from drdv_fl.errors import PartyError
from drdv_fl.features.factored import Gradient, factored_gradients, flat, linear_parameters
from drdv_fl.features.general import looped_gradients, vmapped_gradients
from drdv_fl.features.model import ModelSource, exact_autograd, model_input, private_copy
from drdv_fl.flags import Flag

PROBE_ROWS = 4
CHUNK_VALUES = 2**24
ACTIVATIONS_PER_INPUT = 16  # a rough allowance, which keeps chunks of large images small


class RowGradients:
    """Gradients of a model's first output by its trainable parameters, for each input row.

    The factored route is tried on the first of `rows` and kept only for the parameters on which it agrees with
    plain autograd, so tied weights, subclassed layers and layers that mix rows fall back by themselves.
    """

    def __init__(self, model: ModelSource, seed: int, rows: Tensor, device: torch.device) -> None:
        with exact_autograd():
            probe = _finite(rows[:PROBE_ROWS]).clone()
            self.net, self.outputs = private_copy(model, seed, probe, device)
            self.parameters = {name: p for name, p in self.net.named_parameters() if p.requires_grad}
            self._can_vmap = True
            self._owners = linear_parameters(self.net, self.parameters)
            probe = model_input(self.net, probe)
            if fast := factored_gradients(self.net, self._owners, probe.clone()):
                slow = looped_gradients(self.net, {name: self.parameters[name] for name in fast}, probe.clone())
                fast = {name: found for name, found in fast.items() if _agree(flat(found), slow[name])}
            self._owners = {name: self._owners[name] for name in fast}

    def __call__(self, rows: Tensor) -> Iterator[dict[str, Gradient]]:
        """The gradients of `rows`, in consecutive chunks small enough to hold in memory."""
        formed = sum(p.numel() for name, p in self.parameters.items() if name not in self._owners)
        per_row = 1 + formed + ACTIVATIONS_PER_INPUT * rows[0].numel()
        for chunk in model_input(self.net, _finite(rows)).split(max(1, CHUNK_VALUES // per_row)):
            # Each pass gets its own copy of the rows, which a model may change in place.
            with exact_autograd():
                gradients = factored_gradients(self.net, self._owners, chunk.clone())
                if rest := {name: p for name, p in self.parameters.items() if name not in gradients}:
                    gradients.update(self._general(rest, chunk))
            yield gradients

    def _general(self, parameters: dict[str, torch.nn.Parameter], rows: Tensor) -> dict[str, Tensor]:
        if self._can_vmap:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "There is a performance drop")
                    return vmapped_gradients(self.net, parameters, rows.clone())
            except RuntimeError:
                self._can_vmap = False
        return looped_gradients(self.net, parameters, rows.clone())


def _finite(rows: Tensor) -> Tensor:
    if rows.is_floating_point() and rows.numel() and not torch.stack(rows.aminmax()).isfinite().all():
        raise PartyError(Flag.NOT_FINITE, "The inputs hold NaN or infinite values. Fill or drop them first.")
    return rows


def _agree(fast: Tensor, slow: Tensor) -> bool:
    return bool((fast - slow).norm() <= 1e3 * torch.finfo(slow.dtype).eps * slow.norm())
