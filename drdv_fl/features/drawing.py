"""A factory's random weights, drawn again from a key, so that sites on different releases of torch get the same."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import ModelSource, private_copy
from drdv_fl.numerics.arrays import HOST
from drdv_fl.numerics.randomness import keyed_words

CLEAR_MEAN = 5  # standard errors from 0, from which an initialiser is taken to have a mean


def drawn_network(factory: ModelSource, key: bytes, rows: Inputs, device: torch.device) -> nn.Module:
    """What `factory` makes, once it has run on a few `rows`, with each random number replaced.

    The factory is called twice. What differs between the two is random, and becomes uniform with the same mean and
    spread, as torch's default is. The rest, such as pretrained weights, stays. An initialiser with a new algorithm
    so changes the result only by the sampling error of a spread.

    The names of the tensors that were drawn are left on the network, as `drdv_drawn`.
    """
    net, other = (private_copy(factory, seed, rows, device)[0] for seed in (0, 1))
    others = _tensors(other)
    drawn = set()
    with torch.no_grad():
        for name, tensor in _tensors(net).items():
            first, second = tensor.to(HOST), others[name].to(HOST)
            random = first != second
            if random.any():
                tensor.copy_(torch.where(random, _like(first[random], second[random], tensor.shape, key, name), first))
                drawn.add(name)
    vars(net)["drdv_drawn"] = drawn
    return net


def _tensors(net: nn.Module) -> dict[str, Tensor]:
    named = [*net.named_parameters(), *net.named_buffers()]
    return {name: x for name, x in named if x.is_floating_point() and not nn.parameter.is_lazy(x)}


def _like(first: Tensor, second: Tensor, shape: torch.Size, key: bytes, name: str) -> Tensor:
    """Uniform numbers of that `shape`, with the mean and the spread of two samples."""
    both = torch.cat([first, second])
    mean = float(both.mean())
    spread = float(both.std())
    if abs(mean) * math.sqrt(len(both)) < CLEAR_MEAN * spread:
        mean, spread = 0.0, math.hypot(mean, spread)
    count = shape.numel()
    steps = keyed_words(key, name, math.ceil(count / 4)).view("<i2")[:count].astype(np.float32)
    return torch.from_numpy((steps + 0.5) / 2**15).to(both).view(shape) * math.sqrt(3) * spread + mean
