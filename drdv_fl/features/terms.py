"""The forms in which a parameter's per-row gradients are kept. Every tensor has the rows on its first axis.

A term's `formed()`, flattened from its second axis on, is in the parameter's order. Its memory may be in any other.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from drdv_fl.numerics.arrays import concatenated

FEW_CHANNELS = 8  # on fewer, a grouped convolution is slow unless the channels come last in memory
CACHED_VALUES = 2**21  # what is copied goes in pieces that stay in a CPU's cache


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
        if self.left.shape[2] > self.right.shape[2]:  # several times faster with the longer axis last in memory
            return Outer(self.right, self.left).formed().mT
        return self.left.mT * self.right if self.positions == 1 else self.left.mT @ self.right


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
        if self.left.is_cuda:
            return self.outer().formed() if self.groups == 1 else self._grouped()
        images = self.left[0].numel() + self.right[0].numel()
        # With the channels last the images are not reordered, but the result is, and slowly.
        last = self.left.dtype == torch.float32 and self.left.is_contiguous(memory_format=torch.channels_last)
        if last and 2 * math.prod(self._shape) < images and safe_with_channels_last(self._shape, self.stride):
            return self._in_pieces(images, lambda piece: piece._grouped(torch.channels_last))
        if self.groups == 1 and self.right.shape[1] < FEW_CHANNELS:
            patches = int(self.positions) * math.prod(self._shape[1:])
            return self._in_pieces(patches, lambda piece: piece.outer().formed())
        return self._grouped()

    @property
    def _shape(self) -> tuple[int, ...]:
        return self.left.shape[1], self.right.shape[1] // self.groups, *self.kernel

    def _in_pieces(self, copied_a_row: int, form: Callable[["Convolved"], Tensor]) -> Tensor:
        step = max(1, CACHED_VALUES // copied_a_row)
        return concatenated([form(taken(self, slice(start, start + step))) for start in range(0, len(self.left), step)])

    def _grouped(self, layout: torch.memory_format = torch.contiguous_format) -> Tensor:
        """Side by side as the groups of one convolution, the rows' gradients stay apart."""
        rows, (outputs, *rest) = len(self.left), self._shape
        left, right = (_side_by_side(images, layout) for images in (self.left, self.right))
        # Only the weight's shape is read, and torch.nn.grad would spend time on filling one.
        weight = torch.empty(rows * outputs, *rest, dtype=left.dtype, device=left.device, memory_format=layout)
        geometry = self.stride, self.padding, self.dilation, False, [0] * len(self.kernel), rows * self.groups
        found: list[Tensor] = torch.ops.aten.convolution_backward(
            left, right, weight, None, *geometry, [False, True, False]
        )
        return found[1].view(rows, *self._shape)


def safe_with_channels_last(weight: Sequence[int], stride: Sequence[int]) -> bool:
    """In that layout, oneDNN writes out of bounds for the gradient of a strided 1 x 1 kernel on a few channels."""
    return max(weight[2:]) > 1 or max(stride) == 1 or weight[1] % 16 == 0


def _side_by_side(images: Tensor, layout: torch.memory_format) -> Tensor:
    """One image with the channels of all."""
    if layout == torch.channels_last:
        return images.movedim((0, 1), (-2, -1)).contiguous().flatten(-2)[None].movedim(-1, 1)
    return images.contiguous().flatten(0, 1)[None]


@dataclass(frozen=True)
class Lookup:
    """An embedding's gradient, which is zero but in the table's rows that were looked up."""

    indices: Tensor  # (rows, positions)
    values: Tensor  # (rows, positions, width)
    height: int

    def formed(self) -> Tensor:
        table = self.values.new_zeros(len(self.values), self.height, self.values.shape[2])
        return table.scatter_add_(1, self.indices[:, :, None].expand_as(self.values), self.values)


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
    parts = [term.formed().flatten(1) for term in gradient]
    return sum(parts[1:], parts[0]) if parts else parameter.new_zeros(rows, parameter.numel())
