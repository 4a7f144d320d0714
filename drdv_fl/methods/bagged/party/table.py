"""A party's rows as the two matrices that a bagged model is fitted on."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_OUTPUTS, MIN_CLASS_ROWS, Task
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.bagged.learners.ensemble import Layout
from drdv_fl.methods.bagged.party.copies import find_copies
from drdv_fl.numerics.randomness import seeded
from drdv_fl.outcomes.labels import check_row_count, label_columns
from drdv_fl.patients.batches import Keys, read_batches
from drdv_fl.patients.tally import RowCounts, Tally

BATCH_ROWS = 2**14
SMALL_CLASS_ROWS = 100


@dataclass(frozen=True)
class Table:
    """The rows that a party may use."""

    X: NDArray[np.float32]  # NaN where a value is missing, (rows, inputs)
    Y: NDArray[np.float64]  # values, or one indicator for each class, (rows, outputs)
    layout: Layout
    tally: NDArray[np.int32]

    @property
    def y(self) -> NDArray[Any]:
        """The labels as a model is given them, so that settings which name a class keep their meaning."""
        if self.layout.classes:
            names = np.array(self.layout.classes, dtype=np.int64 if self.layout.numbered else None)
            return np.asarray(names[self.Y.argmax(1)])
        return self.Y[:, 0] if self.Y.shape[1] == 1 else self.Y

    def digest(self) -> str:
        """A hash of all the rows."""
        return hashlib.sha256(self.X.tobytes() + self.Y.tobytes()).hexdigest()


def read_rows(
    load: Callable[[], Any],
    keys: tuple[Keys, str | None],
    task: Task,
    secret: Secret,
    period: str,
    min_rows: int,
    row_counts: RowCounts | None = None,
) -> Table:
    """The rows that may be used, under the same rules as in a summary. `keys` are those of dict batches."""
    with seeded(secret.seed("data")):
        batches = list(read_batches(load(), *keys, BATCH_ROWS))
    if not batches:
        raise PartyError(Flag.NO_ROWS, "The data has no rows.")
    parts = [rows.tensors for rows, _ in batches]
    if len({tuple(tensor.shape[1:] for tensor in part) for part in parts}) > 1 or len(parts[0]) > 1:
        raise PartyError(Flag.WRONG_SHAPE, "A bagged model takes one array of inputs, with rows of one shape.")
    X = torch.cat([part[0].cpu().float().reshape(len(part[0]), -1) for part in parts])
    labels = np.concatenate([labels for _, labels in batches])
    if X.isinf().any():
        raise PartyError(Flag.NOT_FINITE, "The inputs hold infinite values.")

    if task == "classification" and labels.size > len(labels):
        raise PartyError(Flag.WRONG_SHAPE, "A bagged classifier takes one label a row. For several, use a regressor.")
    columns = label_columns(labels, task, 0)
    distinct = _with_distinct_cases(X.numpy(), labels.ravel()) if task == "classification" else np.arange(len(X))
    check_row_count(len(distinct), len(X), min_rows)
    (kept,), Y = columns.admit([torch.from_numpy(distinct)], labels[distinct])
    check_row_count(len(kept), len(X), min_rows)
    classes, order = columns.finish()
    X = X[kept]
    labels = labels[kept.numpy()]
    numbered = labels.dtype.kind in "biuf"
    if classes and numbered:  # in scikit-learn's order
        order = [order[position] for position in np.argsort([int(name) for name in classes])]
        classes = tuple(sorted(classes, key=int))
    layout = Layout(inputs=X.shape[1], outputs=len(order), classes=classes, numbered=numbered)
    for column, usual in columns.rare().items():
        Y[:, column] = usual
    tally = Tally(secret, period)
    for counter in filter(None, (tally, row_counts)):
        counter.add(counter.marks([X], labels))
    return Table(X.numpy(), Y[:, order].numpy(), layout, tally.cells())


def _with_distinct_cases(X: NDArray[np.float32], labels: NDArray[Any]) -> NDArray[np.intp]:
    """The rows, but for those of a class that is large enough only through its copies."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    small = np.flatnonzero((sizes[codes] >= MIN_CLASS_ROWS) & (sizes[codes] < SMALL_CLASS_ROWS))
    if not len(small) or len(sizes) > MAX_OUTPUTS:  # that many are refused later
        return np.arange(len(X))
    counts = find_copies(X, codes, small).counts
    distinct = np.bincount(codes[small], 1 / counts, minlength=len(sizes))
    # A row or two pass for copies by chance, so only a class that is mostly copies goes.
    copied = (distinct > 0) & (distinct < MIN_CLASS_ROWS - 0.5) & (distinct <= sizes / 2)
    return np.flatnonzero(~copied[codes])
