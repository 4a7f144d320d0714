"""The forms in which a parameter's per-row gradients are kept.

A gradient is a sum of terms, one for each use of the parameter. Most terms are kept as factors, which are much smaller
than their product. Every tensor has the rows on its first axis, and `term[start:stop]` is the term of those rows.

A term's `dense()` multiplies it out. Flattened from its second axis on, the result is in the order of the parameter's
entries, though it may lie in memory in any other.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from drdv_fl.features.channels_last import safe_with_channels_last
from drdv_fl.numerics.arrays import concatenated, slices

FEW_CHANNELS = 8  # on fewer, a grouped convolution is slow unless the channels come last in memory
CACHED_VALUES = 2**21  # copies are made in pieces of this many numbers, which stay in a CPU's cache


@dataclass(frozen=True)
class Dense:
    """A gradient with all its entries."""

    values: Tensor  # (rows, entries)

    def __getitem__(self, rows: slice) -> "Dense":
        return Dense(self.values[rows])

    def dense(self) -> Tensor:
        return self.values


@dataclass(frozen=True)
class Outer:
    """A weight matrix's gradient as a sum, over the positions of a sequence, of outer products."""

    left: Tensor  # (rows, positions, out); for a linear layer, the gradient of its output
    right: Tensor  # (rows, positions, in); for a linear layer, its input

    def __getitem__(self, rows: slice) -> "Outer":
        return Outer(self.left[rows], self.right[rows])

    @property
    def positions(self) -> int:
        """The number of outer products in each row's sum."""
        return self.left.shape[1]

    def outer(self) -> "Outer":
        return self

    def dense(self) -> Tensor:
        """The sums, (rows, out, in)."""
        if self.left.shape[2] > self.right.shape[2]:  # several times faster with the longer axis last in memory
            return Outer(self.right, self.left).dense().mT
        if self.positions == 1:
            return self.left.mT * self.right
        return self.left.mT @ self.right


@dataclass(frozen=True)
class Convolved:
    """A convolution's gradient. A convolution is a linear layer on each patch of its input, so this is an `Outer`."""

    left: Tensor  # the gradient of the layer's output, (rows, out, *positions)
    right: Tensor  # the layer's input, (rows, in, *extent)
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    def __getitem__(self, rows: slice) -> "Convolved":
        return replace(self, left=self.left[rows], right=self.right[rows])

    @property
    def positions(self) -> float:
        """The number of patches. With groups it counts as infinite, since `outer` then does not apply."""
        return math.prod(self.left.shape[2:]) if self.groups == 1 else math.inf

    def outer(self) -> Outer:
        """The same gradient with the patches copied out (im2col), as (rows, positions, in * kernel entries)."""
        axes = len(self.kernel)
        both_sides = [pad for pad in reversed(self.padding) for _ in range(2)]
        patches = nn.functional.pad(self.right, both_sides)
        for axis in range(axes):
            span = (self.kernel[axis] - 1) * self.dilation[axis] + 1
            windows = patches.unfold(2 + axis, span, self.stride[axis])
            patches = windows[..., :: self.dilation[axis]]
        position_axes = range(2, 2 + axes)
        kernel_axes = range(2 + axes, 2 + 2 * axes)
        patches = patches.permute(0, 1, *kernel_axes, *position_axes)
        patches = patches.reshape(len(patches), -1, int(self.positions))
        return Outer(self.left.flatten(2).mT, patches.mT)

    def dense(self) -> Tensor:
        """Each row's gradient of the weight, by the way that is fastest for the device and the shapes."""
        if self.left.is_cuda:
            return self.outer().dense() if self.groups == 1 else self._by_grouped_convolution()
        image_values = self.left[0].numel() + self.right[0].numel()
        if self._prefers_channels_last(image_values):
            return self._in_pieces(image_values, lambda piece: piece._by_grouped_convolution(torch.channels_last))
        if self.groups == 1 and self.right.shape[1] < FEW_CHANNELS:
            patch_values = int(self.positions) * math.prod(self._weight_shape[1:])
            return self._in_pieces(patch_values, lambda piece: piece.outer().dense())
        return self._by_grouped_convolution()

    @property
    def _weight_shape(self) -> tuple[int, ...]:
        return self.left.shape[1], self.right.shape[1] // self.groups, *self.kernel

    def _prefers_channels_last(self, image_values: int) -> bool:
        """That layout spares reordering the images but reorders the result, slowly, so the images must be larger."""
        return (
            self.left.dtype == torch.float32
            and self.left.is_contiguous(memory_format=torch.channels_last)
            and 2 * math.prod(self._weight_shape) < image_values
            and safe_with_channels_last(self._weight_shape, self.stride)
        )

    def _in_pieces(self, copied_per_row: int, dense: Callable[["Convolved"], Tensor]) -> Tensor:
        piece_rows = max(1, CACHED_VALUES // copied_per_row)
        return concatenated([dense(self[piece]) for piece in slices(len(self.left), piece_rows)])

    def _by_grouped_convolution(self, layout: torch.memory_format = torch.contiguous_format) -> Tensor:
        """Treat the rows as the groups of one convolution, whose weight gradient then keeps them apart.

        This is from Rochette, Manoel and Tramel, Efficient Per-Example Gradient Computations in Convolutional Neural
        Networks, 2019.
        """
        rows = len(self.left)
        out_channels, *filter_shape = self._weight_shape
        # Only the weight's shape is read, and torch.nn.grad would spend time on filling one.
        weight = torch.empty(
            rows * out_channels, *filter_shape, dtype=self.left.dtype, device=self.left.device, memory_format=layout
        )
        gradients: list[Tensor] = torch.ops.aten.convolution_backward(
            grad_output=_as_one_image(self.left, layout),
            input=_as_one_image(self.right, layout),
            weight=weight,
            bias_sizes=None,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            transposed=False,
            output_padding=[0] * len(self.kernel),
            groups=rows * self.groups,
            output_mask=[False, True, False],  # of the input, the weight and the bias
        )
        return gradients[1].view(rows, *self._weight_shape)


def _as_one_image(images: Tensor, layout: torch.memory_format) -> Tensor:
    """From (rows, channels, *extent) to (1, rows * channels, *extent), in that memory layout."""
    if layout == torch.channels_last:
        by_pixel = images.movedim((0, 1), (-2, -1)).contiguous().flatten(-2)
        return by_pixel[None].movedim(-1, 1)
    return images.contiguous().flatten(0, 1)[None]


@dataclass(frozen=True)
class Lookup:
    """An embedding's gradient, which is zero except in the entries of the table that were looked up."""

    indices: Tensor  # (rows, positions)
    values: Tensor  # (rows, positions, width)
    height: int  # the number of entries in the table

    def __getitem__(self, rows: slice) -> "Lookup":
        return Lookup(self.indices[rows], self.values[rows], self.height)

    def dense(self) -> Tensor:
        """Each row's gradient of the whole table, (rows, height, width)."""
        table = self.values.new_zeros(len(self.values), self.height, self.values.shape[2])
        return table.scatter_add_(1, self.indices[:, :, None].expand_as(self.values), self.values)


Term = Dense | Outer | Convolved | Lookup
Gradient = list[Term]  # their sum; empty if the gradient is zero


def merge_outer_products(gradient: Gradient) -> Gradient:
    """The same sum with all `Outer` terms joined into one, since a recurrent layer has one for each time step."""
    outers = [term for term in gradient if isinstance(term, Outer)]
    if len(outers) < 2:
        return gradient
    left = torch.cat([term.left for term in outers], dim=1)
    right = torch.cat([term.right for term in outers], dim=1)
    others = [term for term in gradient if not isinstance(term, Outer)]
    return [Outer(left, right), *others]


def dense_gradient(gradient: Gradient, rows: int, parameter: Tensor) -> Tensor:
    """The sum of the terms multiplied out, (rows, entries of `parameter`)."""
    if not gradient:
        return parameter.new_zeros(rows, parameter.numel())
    first, *others = [term.dense().flatten(1) for term in gradient]
    return sum(others, first)
