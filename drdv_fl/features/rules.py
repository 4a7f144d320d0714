"""For each kind of step in an autograd graph, how a parameter's per-row gradient follows from what the step saved.

A rule gets the step, the position of the parameter among its operands, the parameter's shape and the number of rows.
It returns a function of the gradient of the step's output, or None if it does not apply. A rule may be wrong for an
unusual model, since what it gives is checked against autograd.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from drdv_fl.features.terms import Convolved, Formed, Lookup, Outer, Term

# The bool says whether a flattened axis runs over the positions first, as in torch's attention, and not the rows.
Finish = Callable[[Tensor, bool], Term]
Rule = Callable[[Any, int, torch.Size, int], Finish | None]


def _by_row(values: Tensor, rows: int, positions_first: bool, width: int) -> Tensor:
    """(rows, positions, width)."""
    return values.reshape(-1, rows, width).transpose(0, 1) if positions_first else values.reshape(rows, -1, width)


def _summed(rows: int, shape: torch.Size, factor: Callable[[], Tensor] | None = None) -> Finish:
    """For a parameter that is added, or multiplies `factor`, along the last axes."""

    def finish(gradient: Tensor, positions_first: bool) -> Term:
        product = gradient if factor is None else gradient * factor()
        if len(shape) > 1 and not positions_first:
            return Formed(product.sum_to_size(rows, *((1,) * product.ndim + shape)[len(shape) + 1 :]).reshape(rows, -1))
        return Formed(_by_row(product, rows, positions_first, shape.numel()).sum(1))

    return finish


def _by_channel(factor: Callable[[], Tensor] | None = None) -> Finish:
    def finish(gradient: Tensor, _: bool) -> Term:
        product = gradient if factor is None else gradient * factor()
        return Formed(product.sum(tuple(range(2, product.ndim))) if product.ndim > 2 else product)

    return finish


def transposed_product(node: Any, position: int, shape: torch.Size, rows: int) -> Finish | None:
    """For the transpose of a parameter, as a linear layer multiplies by it."""
    if (node.name(), position) not in (("AddmmBackward0", 2), ("MmBackward0", 1)):
        return None
    inputs = (node._saved_mat1 if position == 2 else node._saved_self).detach()
    return lambda gradient, first: Outer(*(_by_row(x, rows, first, x.shape[1]) for x in (gradient, inputs)))


def _product(node: Any, position: int, shape: torch.Size, rows: int) -> Finish | None:
    if position == 0:
        return _summed(rows, shape) if node.name() == "AddmmBackward0" else None
    if (finish := transposed_product(node, position, shape, rows)) is None:
        return None
    return lambda gradient, first: Outer(*reversed(vars(finish(gradient, first)).values()))


def _convolution(node: Any, position: int, shape: torch.Size, rows: int) -> Finish | None:
    if position == 2:
        return _by_channel()
    if position != 1:
        return None
    inputs, transposed = node._saved_input.detach(), node._saved_transposed
    geometry = tuple(shape[2:]), node._saved_stride, node._saved_padding, node._saved_dilation, node._saved_groups
    return lambda gradient, _: (
        Convolved(inputs, gradient, *geometry) if transposed else Convolved(gradient, inputs, *geometry)
    )


def _embedding(node: Any, position: int, shape: torch.Size, rows: int) -> Finish:
    indices, padding = node._saved_indices.long(), node._saved_padding_idx

    def finish(gradient: Tensor, positions_first: bool) -> Term:
        looked_up = _by_row(indices.expand(gradient.shape[:-1]), rows, positions_first, 1)
        values = _by_row(gradient, rows, positions_first, shape[1])
        return Lookup(looked_up[:, :, 0], values * (looked_up != padding) if padding < shape[0] else values, shape[0])

    return finish


def _layer_norm(node: Any, position: int, shape: torch.Size, rows: int) -> Finish | None:
    inputs, mean, scale = (x.detach() for x in (node._saved_input, node._saved_result1, node._saved_result2))
    flat = torch.Size([shape.numel()])
    return {1: _summed(rows, flat, lambda: (inputs - mean).mul_(scale)), 2: _summed(rows, flat)}.get(position)


def _batch_norm(node: Any, position: int, shape: torch.Size, rows: int) -> Finish | None:
    if position != 1 or node._saved_training:
        return _by_channel() if position == 2 else None
    inputs, mean, variance = node._saved_input.detach(), node._saved_running_mean, node._saved_running_var
    epsilon = node._saved_epsilon if hasattr(node, "_saved_epsilon") else node._saved_eps
    return _by_channel(lambda: torch.nn.functional.batch_norm(inputs, mean, variance, eps=epsilon))


def _group_norm(node: Any, position: int, shape: torch.Size, rows: int) -> Finish | None:
    inputs, groups, epsilon = node._saved_input.detach(), node._saved_group, node._saved_eps
    normalised = _by_channel(lambda: torch.nn.functional.group_norm(inputs, groups, eps=epsilon))
    return {1: normalised, 2: _by_channel()}.get(position)


def _multiplied(node: Any, position: int, shape: torch.Size, rows: int) -> Finish:
    other = (node._saved_self if position else node._saved_other).detach()
    return _summed(rows, shape, lambda: other)


def _added(node: Any, position: int, shape: torch.Size, rows: int) -> Finish:
    return _summed(rows, shape)


RULES: dict[str, Rule] = {
    "AddmmBackward0": _product,
    "MmBackward0": _product,
    "ConvolutionBackward0": _convolution,
    "EmbeddingBackward0": _embedding,
    "NativeLayerNormBackward0": _layer_norm,
    "NativeBatchNormBackward0": _batch_norm,
    "CudnnBatchNormBackward0": _batch_norm,
    "NativeGroupNormBackward0": _group_norm,
    "MulBackward0": _multiplied,
    "AddBackward0": _added,
    "ExpandBackward0": _added,
}
