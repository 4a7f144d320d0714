"""Per-row gradients from one ordinary backward pass, by reading the autograd graph.

The graph shows every use of a parameter, so layers that are reused, tied, subclassed or called as functions need no
care of their own.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge

from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import forward
from drdv_fl.features.rules import RULES, Finish, transposed_product
from drdv_fl.features.terms import Gradient, merged

# A rule that meets shapes or a version of torch that it does not know.
_MISFITS = (RuntimeError, AttributeError, IndexError)
_INDEXING = re.compile("Index|Gather|Scatter|Take|Put|Sort|Topk|PackPadded|MaskedS")


class Tape:
    """The gradients of the first output at each step that uses a parameter."""

    def __init__(self, net: nn.Module, parameters: Mapping[str, Tensor], rows: Inputs) -> None:
        self._rows, self._names = len(rows), {id(parameter): name for name, parameter in parameters.items()}
        output, self._indexes = forward(net, rows)[:, 0], False
        self._uses: dict[str, list[tuple[Any, Finish | None]]] = {name: [] for name in parameters}
        for name, node, finish in self._walk(output.grad_fn):
            self._uses[name].append((node, finish))
        self._uses = {name: uses for name, uses in self._uses.items() if all(finish for _, finish in uses)}
        nodes = list(dict.fromkeys(node for uses in self._uses.values() for node, _ in uses))
        edges: Any = [GradientEdge(node, 0) for node in nodes]

        def backward(weights: Tensor, again: bool = False) -> dict[Any, Tensor | None]:
            found = torch.autograd.grad(output @ weights, edges, retain_graph=again, allow_unused=True) if nodes else ()
            return dict(zip(nodes, found, strict=True))

        self._found = backward(torch.ones_like(output), self._indexes)
        if self._indexes:
            # The order of the rows may then depend on their values, so every row of every chunk is traced.
            weights = torch.arange(len(rows), dtype=output.dtype, device=output.device).cos()
            moved = {node for node, x in backward(weights).items() if not _in_order(self._found[node], x, weights)}
            self._uses = {name: uses for name, uses in self._uses.items() if not moved & {node for node, _ in uses}}

    @property
    def signature(self) -> tuple[Any, ...]:
        """What must stay the same for a check of one chunk to hold for another."""
        sizes = [0 if found is None else found.numel() / self._rows for found in self._found.values()]
        return min(self._rows, 3), *self._uses, *sizes

    def gradient(self, name: str, positions_first: bool) -> Gradient | None:
        """None unless a rule covers every use of the parameter."""
        with suppress(KeyError, *_MISFITS):
            uses = [(self._found[node], finish) for node, finish in self._uses[name]]
            return merged([finish(found, positions_first) for found, finish in uses if finish and found is not None])
        return None

    def _walk(self, last: Any) -> Iterator[tuple[str, Any, Finish | None]]:
        """Each use of a parameter, the step at whose output its gradient is read, and how."""
        waiting, seen = [last] * (last is not None), {last}
        while waiting:
            node = waiting.pop()
            self._indexes |= bool(_INDEXING.match(node.name()))
            for position, (operand, _) in enumerate(node.next_functions):
                rule, step, leaf = RULES.get(node.name()), node, operand
                if operand is not None and operand.name() in ("TBackward0", "PermuteBackward0"):
                    rule, leaf = transposed_product, operand.next_functions[0][0]
                elif node.name() == "AddBackward0" and self._is_shared_lookup(operand):
                    rule, step, leaf = RULES[operand.name()], operand, operand.next_functions[0][0]
                if (name := self._names.get(id(getattr(leaf, "variable", None)))) is not None:
                    finish = None
                    with suppress(*_MISFITS):
                        finish = rule(step, position, leaf.variable.shape, self._rows) if rule else None
                    yield name, node, finish
                elif operand is not None and operand not in seen:
                    seen.add(operand)
                    waiting.append(operand)

    def _is_shared_lookup(self, node: Any) -> bool:
        """Whether it embeds positions once for all rows, whose gradients are then apart only where it is added."""
        if node is None or node.name() != "EmbeddingBackward0":
            return False
        return bool(node._saved_indices.ndim == 1 or len(node._saved_indices) == 1)


def _in_order(plain: Tensor | None, weighted: Tensor | None, weights: Tensor) -> bool:
    """Whether weighting each row's output has weighted just that row's part of a gradient, in either layout."""
    if plain is None or weighted is None:
        return True
    rows, tolerance = len(weights), torch.finfo(plain.dtype).eps ** 0.5 * plain.norm()
    for shape in ((1, rows, -1), (-1, rows, *(plain.shape[-1:] or (1,)))):
        with suppress(RuntimeError):
            if (weighted.reshape(shape) - weights[:, None] * plain.reshape(shape)).norm() <= tolerance:
                return True
    return False
