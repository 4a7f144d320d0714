"""Per-row gradients of linear layers from one ordinary backward pass."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from drdv_fl.features.model import output_matrix


class Outer(NamedTuple):
    """A weight matrix's per-row gradient, kept as the two factors of its outer product."""

    output_gradient: Tensor  # (rows, out)
    layer_input: Tensor  # (rows, in)


Gradient = Tensor | Outer


def flat(gradient: Gradient) -> Tensor:
    """A per-row gradient as (rows, parameter size)."""
    if isinstance(gradient, Outer):
        return (gradient.output_gradient[:, :, None] * gradient.layer_input[:, None, :]).flatten(1)
    return gradient


def linear_parameters(net: nn.Module, trainable: Mapping[str, Tensor]) -> dict[str, nn.Linear]:
    """The linear layer of each trainable parameter that is such a layer's weight or bias."""
    owners, layers = {}, dict(net.named_modules())
    for name in trainable:
        path, _, role = name.rpartition(".")
        layer = layers[path]
        if isinstance(layer, nn.Linear) and role in ("weight", "bias"):
            owners[name] = layer
    return owners


def factored_gradients(net: nn.Module, owners: Mapping[str, nn.Linear], rows: Tensor) -> dict[str, Gradient]:
    """Per-row gradients of the first output for the parameters in `owners`.

    A layer is left out unless it ran exactly once, on a matrix with one row per input row.
    """
    if not owners:
        return {}
    calls: dict[nn.Module, list[tuple[tuple[Tensor, ...], Tensor]]] = defaultdict(list)

    def record(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        calls[layer].append((inputs, output))
        return output.clone()  # an in-place activation would overwrite the tensor that we differentiate by

    hooks = [layer.register_forward_hook(record, prepend=True) for layer in set(owners.values())]
    try:
        total = output_matrix(net(rows), len(rows))[:, 0].sum()
    finally:
        for hook in hooks:
            hook.remove()

    plain = {
        layer: (inputs[0].detach(), output)
        for layer, ((inputs, output), *again) in calls.items()
        if not again and inputs and output.requires_grad and _is_plain(layer, inputs[0], output, len(rows))
    }
    if not plain or not total.requires_grad:
        return {}
    outputs = [output for _, output in plain.values()]
    by_layer = dict(zip(plain, torch.autograd.grad(total, outputs, materialize_grads=True), strict=True))
    return {
        name: Outer(by_layer[layer], plain[layer][0]) if name.endswith("weight") else by_layer[layer]
        for name, layer in owners.items()
        if layer in plain
    }


def _is_plain(layer: nn.Module, layer_input: Tensor, output: Tensor, rows: int) -> bool:
    return layer_input.shape == (rows, layer.in_features) and output.shape == (rows, layer.out_features)
