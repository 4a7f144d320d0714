"""The fast route: per-row gradients from one ordinary backward pass, by reading the autograd graph.

The graph shows every use of a parameter, so layers that are reused, tied, subclassed or called as functions need no
care of their own.
"""

import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge

from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import forward
from drdv_fl.features.rules import RULES, Rule, TermFn, Use, transposed_product
from drdv_fl.features.saved import NotSavedError, saved
from drdv_fl.features.terms import Gradient, merge_outer_products

# What a rule raises on shapes, or on a release of torch, that it does not know.
RULE_ERRORS = (NotSavedError, RuntimeError, AttributeError, IndexError)
# The names of nodes that can reorder rows by their values.
INDEXING_NODES = re.compile("Index|Gather|Scatter|Take|Put|Sort|Topk|PackPadded|MaskedS")
TRANSPOSING_NODES = ("TBackward0", "PermuteBackward0")


class _Source(NamedTuple):
    """One term of a parameter's gradient: `term_fn` makes it from the gradient of the output of `node`."""

    node: Any
    term_fn: TermFn


class Tape:
    """One forward and backward pass over a batch, which keeps the gradient at each node that uses a parameter.

    The pass differentiates the sum of the rows' first outputs. If the model treats rows independently, a row's part of
    the gradient at a node is then that row's own. `RowGradients` checks that it is.

    Parameters
    ----------
    net : torch.nn.Module
    parameters : mapping
        The trainable parameters of `net`, by name.
    rows : Inputs
        The batch, on the network's device.
    """

    def __init__(self, net: nn.Module, parameters: Mapping[str, Tensor], rows: Inputs) -> None:
        self._rows = len(rows)
        self._names = {id(parameter): name for name, parameter in parameters.items()}
        # A parameter stays in here for as long as a rule covers every use of it.
        self._sources: dict[str, list[_Source]] = {name: [] for name in parameters}

        output = forward(net, rows)[:, 0]
        may_reorder_rows = self._read_graph(output.grad_fn)
        self._node_gradients = self._backward(output, torch.ones_like(output), retain_graph=may_reorder_rows)
        if may_reorder_rows:
            self._drop_reordered(output)

    @property
    def signature(self) -> Hashable:
        """What must stay the same for the check of one batch to hold for another.

        That is the parameters that have rules, and the size per row of each node's gradient. Batches of 1 or 2 rows
        count apart, since a model may squeeze or broadcast their first axis.
        """
        sizes = [0 if gradient is None else gradient.numel() / self._rows for gradient in self._node_gradients.values()]
        return min(self._rows, 3), *self._sources, *sizes

    def gradient(self, name: str, positions_first: bool) -> Gradient | None:
        """The per-row gradient of the named parameter, or None unless a rule covers every use of it."""
        if name not in self._sources:
            return None
        try:
            terms = []
            for node, term_fn in self._sources[name]:
                node_gradient = self._node_gradients[node]
                if node_gradient is not None:
                    terms.append(term_fn(node_gradient, positions_first))
            return merge_outer_products(terms)
        except RULE_ERRORS:
            return None

    def _read_graph(self, root: Any) -> bool:
        """Record each use of a parameter below the node `root`. Returns whether any node indexes."""
        indexes = False
        stack = [] if root is None else [root]
        seen = {root}
        while stack:
            node = stack.pop()
            indexes |= bool(INDEXING_NODES.match(node.name()))
            for position, (operand, _) in enumerate(node.next_functions):
                if operand is None:
                    continue
                rule, saving_node, leaf = _match_rule(node, operand)
                parameter = getattr(leaf, "variable", None)
                if parameter is not None and id(parameter) in self._names:
                    use = Use(saving_node, position, parameter.shape, self._rows)
                    self._record(self._names[id(parameter)], node, rule, use)
                elif operand not in seen:
                    seen.add(operand)
                    stack.append(operand)
        return indexes

    def _record(self, name: str, node: Any, rule: Rule | None, use: Use) -> None:
        """Add a term to the parameter's gradient, or leave the parameter to the general route."""
        try:
            term_fn = rule(use) if rule else None
        except RULE_ERRORS:
            term_fn = None
        if term_fn is None:
            self._sources.pop(name, None)
        elif name in self._sources:
            self._sources[name].append(_Source(node, term_fn))

    def _backward(self, output: Tensor, weights: Tensor, retain_graph: bool = False) -> dict[Any, Tensor | None]:
        """The gradient of the weighted sum of `output`, (rows,), at the output of each recorded node."""
        nodes = list(dict.fromkeys(source.node for sources in self._sources.values() for source in sources))
        if not nodes:
            return {}
        # Asking for edges, and not for parameters, spares autograd the sums over the rows.
        edges: Any = [GradientEdge(node, 0) for node in nodes]
        gradients = torch.autograd.grad(output @ weights, edges, retain_graph=retain_graph, allow_unused=True)
        return dict(zip(nodes, gradients, strict=True))

    def _drop_reordered(self, output: Tensor) -> None:
        """Leave to the general route each parameter at whose nodes the rows are out of order.

        The order may depend on the rows' values, so a check of a few rows is not enough. A second pass gives every row
        another weight, which shows where that row's part of each gradient lies.
        """
        weights = torch.arange(self._rows, dtype=output.dtype, device=output.device).cos()
        reordered = set()
        for node, weighted in self._backward(output, weights).items():
            if not _in_order(self._node_gradients[node], weighted, weights):
                reordered.add(node)
        for name, sources in list(self._sources.items()):
            if any(source.node in reordered for source in sources):
                del self._sources[name]


def _match_rule(node: Any, operand: Any) -> tuple[Rule | None, Any, Any]:
    """The rule for one operand of `node`, the node whose saved values it reads, and the node that may be a parameter.

    Two kinds of operand are looked through, because their own gradients are already summed over the rows: a transposed
    weight, and an embedding that all rows share.
    """
    if operand.name() in TRANSPOSING_NODES:
        return transposed_product, node, operand.next_functions[0][0]
    if node.name() == "AddBackward0" and _is_shared_embedding(operand):
        return RULES.get(operand.name()), operand, operand.next_functions[0][0]
    return RULES.get(node.name()), node, operand


def _is_shared_embedding(node: Any) -> bool:
    """Whether `node` looks up one sequence of indices for all rows, as an embedding of positions does."""
    if node.name() != "EmbeddingBackward0":
        return False
    try:
        indices = saved(node, "indices")
    except NotSavedError:
        return False
    return bool(indices.ndim <= 1 or len(indices) == 1)


def _in_order(plain: Tensor | None, weighted: Tensor | None, weights: Tensor) -> bool:
    """Whether `weighted` is the gradient `plain` with each row's part multiplied by that row's weight."""
    if plain is None or weighted is None:
        return True
    rows = len(weights)
    tolerance = torch.finfo(plain.dtype).eps ** 0.5 * plain.norm()
    width = plain.shape[-1] if plain.ndim else 1
    rows_first = (1, rows, -1)
    positions_first = (-1, rows, width)
    for shape in (rows_first, positions_first):
        with suppress(RuntimeError):  # the gradient does not have that layout
            expected = weights[:, None] * plain.reshape(shape)
            if (weighted.reshape(shape) - expected).norm() <= tolerance:
                return True
    return False
