"""Decision trees as plain arrays, which hold no code and nothing of the rows but thresholds and leaf means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError

MAX_DEPTH = 128
NODE_BYTES = 17
STEPS_AT_ONCE = 3


@dataclass(frozen=True)
class Trees:
    """The nodes of all the trees, in one list. A split has its children after it, and a leaf is its own child."""

    roots: NDArray[np.int32]  # (trees,)
    children: NDArray[np.int32]  # left and right, (nodes, 2)
    columns: NDArray[np.int32]  # the input that a split reads, (nodes,)
    thresholds: NDArray[np.float32]  # a larger input goes right, (nodes,)
    missing_right: NDArray[np.bool]  # (nodes,)
    values: NDArray[np.float32]  # of the leaves, in their order, (leaves, outputs)

    @classmethod
    def of(cls, learners: Sequence[Any], columns: Sequence[NDArray[np.intp]], classes: int | None) -> "Trees":
        """From scikit-learn's trees, each fitted on those columns and, if there are classes, on their positions."""
        parts, first = [], 0
        for learner, taken in zip(learners, columns, strict=True):
            tree = learner.tree_
            leaf, own = tree.children_left < 0, np.arange(tree.node_count)
            children = np.where(leaf, own, [tree.children_left, tree.children_right]).T + first
            # The inputs are single precision, so rounding a threshold down changes no decision.
            rounded = tree.threshold.astype(np.float32)
            thresholds = np.where(rounded > tree.threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
            values = tree.value[leaf].reshape(leaf.sum(), -1)
            if classes:
                values = values @ np.eye(classes)[learner.classes_.astype(int)]
            read = taken[tree.feature.clip(0)]
            parts.append(([first], children, read, thresholds, tree.missing_go_to_left == 0, values))
            first += tree.node_count
        kinds = np.int32, np.int32, np.int32, np.float32, np.bool, np.float32
        arrays: list[Any] = [np.concatenate(x).astype(t) for x, t in zip(zip(*parts, strict=True), kinds, strict=True)]
        return cls(*arrays)

    def __len__(self) -> int:
        return len(self.roots)

    def check(self, inputs: int, outputs: int) -> None:
        """Refuse trees that would read outside an array, or not end soon."""
        nodes = self.columns.size
        shapes = (self.roots.size,), (nodes, 2), (nodes,), (nodes,), (nodes,), (self.values.size // outputs, outputs)
        kinds = np.int32, np.int32, np.int32, np.float32, np.bool, np.float32
        if [(x.shape, x.dtype) for x in vars(self).values()] != list(zip(shapes, kinds, strict=True)) or not len(self):
            raise InputError("its arrays have the wrong shapes or types")
        own, leaf = np.arange(nodes)[:, None], self._leaves()
        onward = np.where(leaf[:, None], self.children == own, (own < self.children) & (self.children < nodes))
        if not (onward.all() and 0 <= self.roots.min() <= self.roots.max() < nodes and leaf.sum() == len(self.values)):
            raise InputError("a node points outside its trees, or back")
        if not 0 <= self.columns.min() <= self.columns.max() < inputs or not np.isfinite(self.values).all():
            raise InputError("a split reads a column that does not exist, or a leaf is not finite")
        level = self.roots
        for _ in range(MAX_DEPTH + 1):
            if not len(level := np.unique(self.children[level[~leaf[level]]])):
                return
        raise InputError(f"a tree is deeper than {MAX_DEPTH}")

    def predict(self, X: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """The sum of the trees' predictions with `weights`, (rows, trees). Returns (rows, outputs)."""
        leaf, children, flat, gaps = self._leaves(), self.children.ravel(), X.ravel(), np.isnan(X).any()
        # Every row goes down every tree at once, and those that have arrived drop out.
        ends = self.roots.repeat(len(X)).astype(np.intp)
        going, nodes, starts = np.arange(len(ends)), ends.copy(), np.tile(np.arange(len(X)) * X.shape[1], len(self))
        while len(going):
            for _ in range(STEPS_AT_ONCE):
                read = flat.take(starts + self.columns.take(nodes))
                right = read > self.thresholds.take(nodes)
                if gaps:
                    right |= np.isnan(read) & self.missing_right.take(nodes)
                nodes = children.take(2 * nodes + right).astype(np.intp)
            ends[going] = nodes
            left = np.flatnonzero(~leaf.take(nodes))
            going, nodes, starts = going.take(left), nodes.take(left), starts.take(left)
        reached = torch.from_numpy((leaf.cumsum() - 1).take(ends).reshape(len(self), -1).T.copy())
        sums = torch.nn.functional.embedding_bag(
            reached, torch.from_numpy(self.values), mode="sum", per_sample_weights=torch.from_numpy(weights)
        )
        return sums.numpy()

    def _leaves(self) -> NDArray[np.bool]:
        return np.asarray(self.children[:, 0] == np.arange(len(self.children)))
