"""Decision trees as plain arrays, which hold no code and nothing of the rows but thresholds and leaf means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError

MAX_DEPTH = 128
NODE_BYTES = 17  # two children, a column, a threshold and a flag
STEPS_AT_ONCE = 3  # down the trees, between two looks for the rows that have arrived
DTYPES = {
    "roots": np.int32,
    "children": np.int32,
    "columns": np.int32,
    "thresholds": np.float32,
    "missing_right": np.bool,
    "values": np.float32,
}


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
        return cls.joined([_arrays_of(x, taken, classes) for x, taken in zip(learners, columns, strict=True)])

    @classmethod
    def joined(cls, trees: Sequence[Mapping[str, Any]]) -> "Trees":
        """From the fields of single trees, but for the roots. Each one's nodes are numbered from 0."""
        roots = np.cumsum([0, *(len(tree["columns"]) for tree in trees[:-1])])
        parts = [
            {**tree, "roots": [root], "children": root + tree["children"]}
            for tree, root in zip(trees, roots, strict=True)
        ]
        arrays: dict[str, Any] = {
            name: np.concatenate([part[name] for part in parts]).astype(dtype) for name, dtype in DTYPES.items()
        }
        return cls(**arrays)

    def __len__(self) -> int:
        return len(self.roots)

    def check(self, inputs: int, outputs: int) -> None:
        """Refuse trees that would read outside an array, or not end soon."""
        nodes = self.columns.size
        shapes = {
            "roots": (self.roots.size,),
            "children": (nodes, 2),
            "values": (self.values.size // outputs, outputs),
        }
        fitting = [x.shape == shapes.get(name, (nodes,)) and x.dtype == DTYPES[name] for name, x in vars(self).items()]
        if not all(fitting) or not len(self):
            raise InputError("its arrays have the wrong shapes or types")

        own = np.arange(nodes)[:, None]
        leaf = self._leaves()
        onward = np.where(leaf[:, None], self.children == own, (own < self.children) & (self.children < nodes))
        if not (onward.all() and 0 <= self.roots.min() <= self.roots.max() < nodes and leaf.sum() == len(self.values)):
            raise InputError("a node points outside its trees, or back")
        if not 0 <= self.columns.min() <= self.columns.max() < inputs or not np.isfinite(self.values).all():
            raise InputError("a split reads a column that does not exist, or a leaf is not finite")

        level = self.roots
        for _ in range(MAX_DEPTH + 1):
            splits = level[~leaf[level]]
            if not len(splits):
                return
            level = np.unique(self.children[splits])
        raise InputError(f"a tree is deeper than {MAX_DEPTH}")

    def predict(self, X: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """The sum of the trees' predictions for `X`, (rows, inputs), with `weights`, (rows, trees).

        Returns
        -------
        (rows, outputs)
        """
        leaf_numbers = self._leaves().cumsum() - 1
        reached = leaf_numbers.take(self._last_nodes(X)).reshape(len(self), -1).T.copy()
        sums = torch.nn.functional.embedding_bag(
            torch.from_numpy(reached),
            torch.from_numpy(self.values),
            mode="sum",
            per_sample_weights=torch.from_numpy(weights),
        )
        return sums.numpy()

    def _last_nodes(self, X: NDArray[np.float32]) -> NDArray[np.intp]:
        """The leaf at which each row arrives in each tree, (trees * rows,).

        Every row goes down every tree at once. A path that has arrived stays at its leaf until it is dropped.
        """
        leaf = self._leaves()
        children = self.children.ravel()
        cells = X.ravel()
        has_gaps = np.isnan(X).any()

        last = self.roots.repeat(len(X)).astype(np.intp)
        paths = np.arange(len(last))
        nodes = last.copy()
        row_starts = np.tile(np.arange(len(X)) * X.shape[1], len(self))
        while len(paths):
            for _ in range(STEPS_AT_ONCE):
                read = cells.take(row_starts + self.columns.take(nodes))
                right = read > self.thresholds.take(nodes)
                if has_gaps:
                    right |= np.isnan(read) & self.missing_right.take(nodes)
                nodes = children.take(2 * nodes + right).astype(np.intp)
            last[paths] = nodes
            under_way = np.flatnonzero(~leaf.take(nodes))
            paths = paths.take(under_way)
            nodes = nodes.take(under_way)
            row_starts = row_starts.take(under_way)
        return last

    def _leaves(self) -> NDArray[np.bool]:
        return np.asarray(self.children[:, 0] == np.arange(len(self.children)))


def _arrays_of(learner: Any, taken: NDArray[np.intp], classes: int | None) -> dict[str, Any]:
    """The fields of `Trees` for one tree that read the columns `taken`, as `Trees.joined` takes them."""
    tree = learner.tree_
    leaf = tree.children_left < 0
    children = np.where(leaf, np.arange(tree.node_count), [tree.children_left, tree.children_right]).T
    # The inputs are single precision, so rounding a threshold down changes no decision.
    rounded = tree.threshold.astype(np.float32)
    thresholds = np.where(rounded > tree.threshold, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    values = tree.value[leaf].reshape(leaf.sum(), -1)
    if classes:  # a tree has a column only for each class in its sample
        values = values @ np.eye(classes)[learner.classes_.astype(int)]
    return {
        "children": children,
        "columns": taken[tree.feature.clip(0)],
        "thresholds": thresholds,
        "missing_right": tree.missing_go_to_left == 0,
        "values": values,
    }
