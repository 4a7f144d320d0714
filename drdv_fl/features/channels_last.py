"""The channels-last memory layout, in which a CPU convolves and pools images faster."""

from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import nn

from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import forward


def safe_with_channels_last(weight_shape: Sequence[int], stride: Sequence[int]) -> bool:
    """Whether a convolution with a weight of shape (out, in, *kernel) may take that layout.

    In it, oneDNN writes out of bounds for the gradient of a strided 1 x 1 kernel on a few channels.
    """
    return max(weight_shape[2:]) > 1 or max(stride) == 1 or weight_shape[1] % 16 == 0


def try_channels_last(net: nn.Module, rows: Inputs) -> None:
    """Give the 2D convolutions of `net` that layout, in place, unless a pass over `rows` then fails.

    A model that calls `view` on its activations may fail in it.
    """
    convolutions = [layer for layer in net.modules() if isinstance(layer, nn.Conv2d)]
    if not convolutions:
        return
    if not all(safe_with_channels_last(layer.weight.shape, layer.stride) for layer in convolutions):
        return
    trainable = [parameter for parameter in net.parameters() if parameter.requires_grad]
    for layout in (torch.channels_last, torch.contiguous_format):
        for layer in convolutions:
            layer.weight.data = layer.weight.data.clone(memory_format=layout)
        with suppress(RuntimeError):
            forward(net, rows).sum().backward(inputs=trainable)
            break
    net.zero_grad()
