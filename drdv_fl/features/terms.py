"""The forms in which a parameter's per-row gradients are kept. Every tensor has the rows on its first axis."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import grad

# Grouped convolutions are slow on few channels. Patches are copied in pieces that stay in a CPU's cache.
FEW_CHANNELS = 8
PATCH_VALUES = 2**20


@dataclass(frozen=True)
class Formed:
    values: Tensor  # (rows, size)

    def formed(self) -> Tensor:
        return self.values


@dataclass(frozen=True)
class Outer:
    """A weight matrix's gradient as a sum, over positions, of outer products."""

    left: Tensor  # the gradient of the layer's output, (rows, positions, out)
    right: Tensor  # the layer's input, (rows, positions, in)

    @property
    def positions(self) -> int:
        return self.left.shape[1]

    def outer(self) -> "Outer":
        return self

    def formed(self) -> Tensor:
        return (self.left.mT * self.right if self.positions == 1 else self.left.mT @ self.right).flatten(1)


@dataclass(frozen=True)
class Convolved:
    """A convolution's gradient, whose outer products are with the patches of its input."""

    left: Tensor  # (rows, out, *positions)
    right: Tensor  # (rows, in, *extent)
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    @property
    def positions(self) -> float:
        return math.prod(self.left.shape[2:]) if self.groups == 1 else math.inf

    def outer(self) -> Outer:
        axes = len(self.kernel)
        patches = nn.functional.pad(self.right, [pad for pad in reversed(self.padding) for _ in range(2)])
        for axis, (size, stride, gap) in enumerate(zip(self.kernel, self.stride, self.dilation, strict=True), start=2):
            patches = patches.unfold(axis, (size - 1) * gap + 1, stride)[..., ::gap]
        patches = patches.permute(0, 1, *range(2 + axes, 2 + 2 * axes), *range(2, 2 + axes))
        return Outer(self.left.flatten(2).mT, patches.reshape(len(patches), -1, int(self.positions)).mT)

    def formed(self) -> Tensor:
        rows, channels = self.right.shape[:2]
        if self.groups == 1 and (channels < FEW_CHANNELS or self.left.is_cuda):
            step = rows if self.left.is_cuda else 1 + PATCH_VALUES // (self.right[0].numel() * math.prod(self.kernel))
            return torch.cat([taken(self, slice(i, i + step)).outer().formed() for i in range(0, rows, step)])
        # Side by side as the groups of one convolution, the rows' gradients stay apart.
        weight: Any = getattr(grad, f"conv{len(self.kernel)}d_weight")
        shape = rows * self.left.shape[1], channels // self.groups, *self.kernel
        right, left = (tensor.flatten(0, 1)[None] for tensor in (self.right, self.left))
        found: Tensor = weight(right, shape, left, self.stride, self.padding, self.dilation, rows * self.groups)
        return found.reshape(rows, -1)


@dataclass(frozen=True)
class Lookup:
    """An embedding's gradient, which is zero but in the table's rows that were looked up."""

    indices: Tensor  # (rows, positions)
    values: Tensor  # (rows, positions, width)
    height: int

    def formed(self) -> Tensor:
        table = self.values.new_zeros(len(self.values), self.height, self.values.shape[2])
        return table.scatter_add_(1, self.indices[:, :, None].expand_as(self.values), self.values).flatten(1)


Term = Formed | Outer | Convolved | Lookup
Gradient = list[Term]  # their sum; empty if the gradient is zero


def taken(term: Any, rows: Any) -> Any:
    """The term of some of the rows."""
    return replace(term, **{name: value[rows] for name, value in vars(term).items() if isinstance(value, Tensor)})


def merged(gradient: Gradient) -> Gradient:
    """With all outer products as one term, since a recurrent layer has one for each step."""
    if len(outers := [term for term in gradient if isinstance(term, Outer)]) < 2:
        return gradient
    joined = Outer(torch.cat([term.left for term in outers], 1), torch.cat([term.right for term in outers], 1))
    return [joined, *(term for term in gradient if not isinstance(term, Outer))]


def formed(gradient: Gradient, rows: int, parameter: Tensor) -> Tensor:
    """(rows, size)."""
    parts = [term.formed() for term in gradient]
    return sum(parts[1:], parts[0]) if parts else parameter.new_zeros(rows, parameter.numel())
