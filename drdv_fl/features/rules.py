"""For each kind of autograd node, how a parameter's per-row gradient follows from the gradient of the node's output.

Autograd adds a parameter's gradient up over the rows of a batch. Each rule here is the same chain rule without that
sum, as Goodfellow gives it for linear layers (Efficient Per-Example Gradient Computations, 2015).

A rule works in two steps, because the backward pass frees what a node has saved. Before that pass it reads the saved
values and returns a `TermFn`, or None if it does not apply. After the pass, the `TermFn` makes the gradient. A rule may
be wrong for an unusual model, since `RowGradients` checks its result against autograd.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from drdv_fl.features.saved import saved
from drdv_fl.features.terms import Convolved, Dense, Lookup, Outer, Term

# The order of the operands of torch's convolutions and norms is input, weight, bias.
WEIGHT_OPERAND = 1
BIAS_OPERAND = 2


@dataclass(frozen=True)
class Use:
    """One use of a parameter in the autograd graph of a batch."""

    node: Any
    operand: int  # the parameter's position among the node's operands
    shape: torch.Size  # of the parameter
    rows: int  # in the batch


# It takes the gradient of the node's output and `positions_first`. That says whether an axis into which rows and
# positions were flattened runs over the positions first, as in torch's attention, or over the rows first.
TermFn = Callable[[Tensor, bool], Term]
Rule = Callable[[Use], TermFn | None]


def _by_row(values: Tensor, rows: int, positions_first: bool, width: int) -> Tensor:
    """`values` as (rows, positions, width)."""
    if positions_first:
        return values.reshape(-1, rows, width).transpose(0, 1)
    return values.reshape(rows, -1, width)


def _sum_over_positions(rows: int, shape: torch.Size, factor: Callable[[], Tensor] | None = None) -> TermFn:
    """For a parameter that is broadcast along the leading axes, and is added or else multiplies `factor()`.

    The gradient of a broadcast is the sum over the copies. The factor is computed late, to keep it out of memory.
    """

    def term(gradient: Tensor, positions_first: bool) -> Term:
        product = gradient if factor is None else gradient * factor()
        if len(shape) <= 1 or positions_first:
            return Dense(_by_row(product, rows, positions_first, shape.numel()).sum(1))
        # The parameter may have axes of length 1 anywhere, so its shape is aligned as broadcasting aligns it.
        aligned = ((1,) * product.ndim + shape)[-product.ndim :]
        return Dense(product.sum_to_size(rows, *aligned[1:]).reshape(rows, -1))

    return term


def _sum_by_channel(factor: Callable[[], Tensor] | None = None) -> TermFn:
    """The same for a parameter with one entry for each channel of an output (rows, channels, *positions)."""

    def term(gradient: Tensor, _: bool) -> Term:
        product = gradient if factor is None else gradient * factor()
        position_axes = tuple(range(2, product.ndim))
        return Dense(product.sum(position_axes) if position_axes else product)

    return term


def _layer_input(use: Use) -> Tensor | None:
    """X, (rows * positions, in), if the parameter or its transpose is the W in X W or b + X W."""
    kind = use.node.name()
    if kind == "AddmmBackward0" and use.operand == 2:
        return cast(Tensor, saved(use.node, "left matrix"))
    if kind == "MmBackward0" and use.operand == 1:
        return cast(Tensor, saved(use.node, "first operand"))
    return None


def _outer_products(left: Tensor, right: Tensor, rows: int, positions_first: bool) -> Outer:
    """Each row's sum of outer products, from two matrices of shape (rows * positions, width)."""
    return Outer(
        _by_row(left, rows, positions_first, left.shape[1]),
        _by_row(right, rows, positions_first, right.shape[1]),
    )


def transposed_product(use: Use) -> TermFn | None:
    """For the W of a linear layer, y = W x. Its gradient is the outer product of y's gradient and x."""
    inputs = _layer_input(use)
    if inputs is None:
        return None
    rows = use.rows
    return lambda gradient, positions_first: _outer_products(gradient, inputs, rows, positions_first)


def _product(use: Use) -> TermFn | None:
    """For the b or the W in y = b + x W. The gradient of W is the outer product of x and y's gradient."""
    if use.node.name() == "AddmmBackward0" and use.operand == 0:
        return _sum_over_positions(use.rows, use.shape)
    inputs = _layer_input(use)
    if inputs is None:
        return None
    rows = use.rows
    return lambda gradient, positions_first: _outer_products(inputs, gradient, rows, positions_first)


def _convolution(use: Use) -> TermFn | None:
    """A transposed convolution is the adjoint of a plain one, so its input and its output swap roles."""
    if use.operand == BIAS_OPERAND:
        return _sum_by_channel()
    if use.operand != WEIGHT_OPERAND:
        return None
    inputs = saved(use.node, "input")
    transposed = saved(use.node, "transposed")
    kernel = tuple(use.shape[2:])
    settings = [saved(use.node, name) for name in ("stride", "padding", "dilation", "groups")]

    def term(gradient: Tensor, _: bool) -> Term:
        if transposed:
            return Convolved(inputs, gradient, kernel, *settings)
        return Convolved(gradient, inputs, kernel, *settings)

    return term


def _embedding(use: Use) -> TermFn:
    """Each position's gradient goes to the entry of the table that it looked up, unless that is the padding."""
    indices = saved(use.node, "indices").long()
    padding = saved(use.node, "padding index")
    height, width = use.shape[:2]

    def term(gradient: Tensor, positions_first: bool) -> Term:
        # Indices that all rows share, such as those of positions, are repeated for each row.
        looked_up = _by_row(indices.expand(gradient.shape[:-1]), use.rows, positions_first, 1)
        values = _by_row(gradient, use.rows, positions_first, width)
        if padding < height:  # torch reports "no padding" as -1 in an unsigned integer
            values = values * (looked_up != padding)
        return Lookup(looked_up[:, :, 0], values, height)

    return term


def _layer_norm(use: Use) -> TermFn | None:
    """Like the other norms, it is y = weight * normalised + bias, so the weight's factor is the normalised input."""
    flat_shape = torch.Size([use.shape.numel()])
    if use.operand == BIAS_OPERAND:
        return _sum_over_positions(use.rows, flat_shape)
    if use.operand != WEIGHT_OPERAND:
        return None
    inputs = saved(use.node, "input")
    mean = saved(use.node, "mean")
    inverse_std = saved(use.node, "inverse standard deviation")
    return _sum_over_positions(use.rows, flat_shape, lambda: (inputs - mean).mul_(inverse_std))


def _batch_norm(use: Use) -> TermFn | None:
    """The weight has a rule only under running statistics, since those of a batch mix its rows."""
    if use.operand == BIAS_OPERAND:
        return _sum_by_channel()
    if use.operand != WEIGHT_OPERAND or saved(use.node, "training"):
        return None
    inputs = saved(use.node, "input")
    mean = saved(use.node, "running mean")
    variance = saved(use.node, "running variance")
    epsilon = saved(use.node, "epsilon")
    return _sum_by_channel(lambda: torch.nn.functional.batch_norm(inputs, mean, variance, eps=epsilon))


def _group_norm(use: Use) -> TermFn | None:
    """The input is normalised by the saved statistics, because torch 2.14 does not save the layer's epsilon."""
    if use.operand == BIAS_OPERAND:
        return _sum_by_channel()
    if use.operand != WEIGHT_OPERAND:
        return None
    inputs: Tensor = saved(use.node, "input")  # (rows, channels, *positions)
    mean: Tensor = saved(use.node, "mean")  # (rows, groups)
    inverse_std: Tensor = saved(use.node, "inverse standard deviation")  # (rows, groups)

    def normalised() -> Tensor:
        by_group: Tensor = inputs.unflatten(1, (mean.shape[1], -1))
        broadcast = mean.shape + (1,) * (by_group.ndim - 2)
        centred = by_group - mean.view(broadcast)
        return centred.mul_(inverse_std.view(broadcast)).flatten(1, 2)

    return _sum_by_channel(normalised)


def _multiplication(use: Use) -> TermFn:
    other = saved(use.node, "second operand" if use.operand == 0 else "first operand")
    return _sum_over_positions(use.rows, use.shape, lambda: other)


def _broadcast(use: Use) -> TermFn:
    return _sum_over_positions(use.rows, use.shape)


# By the name of the autograd node.
RULES: dict[str, Rule] = {
    "AddmmBackward0": _product,
    "MmBackward0": _product,
    "ConvolutionBackward0": _convolution,
    "EmbeddingBackward0": _embedding,
    "NativeLayerNormBackward0": _layer_norm,
    "NativeBatchNormBackward0": _batch_norm,
    "CudnnBatchNormBackward0": _batch_norm,
    "NativeGroupNormBackward0": _group_norm,
    "MulBackward0": _multiplication,
    "AddBackward0": _broadcast,
    "ExpandBackward0": _broadcast,
}
