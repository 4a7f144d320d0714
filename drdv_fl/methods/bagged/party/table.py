"""A party's rows as the two matrices that a bagged model is fitted on."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MIN_CLASS_ROWS, Kind, Task
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.bagged.learners.ensemble import Layout
from drdv_fl.methods.bagged.party.copies import find_copies
from drdv_fl.methods.bagged.party.draws import one_row_each, other_draws
from drdv_fl.numerics.randomness import seeded
from drdv_fl.outcomes.labels import check_patient_count, label_columns
from drdv_fl.outcomes.survival import refuse_times_and_events
from drdv_fl.patients.batches import Batch, BatchKeys, read_batches
from drdv_fl.patients.census import Census
from drdv_fl.patients.changes import RowCounts
from drdv_fl.patients.forms import training_rows
from drdv_fl.patients.tally import Tally
from drdv_fl.replies.content import Source
from drdv_fl.tables.arrays import task_of

BATCH_ROWS = 2**14
SMALL_CLASS_ROWS = 100


@dataclass(frozen=True)
class Table:
    """One row for each patient that a party may use.

    Attributes
    ----------
    X : (patients, inputs)
        NaN where a value is missing.
    Y : (patients, outputs)
        Values, or one indicator for each class.
    others
        Further draws of (X, Y), with other rows of the same patients. There are none if each has only one.
    """

    X: NDArray[np.float32]
    Y: NDArray[np.float64]
    others: list[tuple[NDArray[np.float32], NDArray[np.float64]]]
    layout: Layout
    tally: NDArray[np.int32]
    source: Source
    outcome: Kind | None

    def labels(self, Y: NDArray[np.float64]) -> NDArray[Any]:
        """`Y` as a model is given it, so that settings which name a class keep their meaning."""
        if self.layout.classes:
            names = np.array(self.layout.classes, dtype=np.int64 if self.layout.numbered else None)
            return np.asarray(names[Y.argmax(1)])
        return Y[:, 0] if Y.shape[1] == 1 else Y

    def digest(self) -> str:
        """A hash of all the rows."""
        draws = [(self.X, self.Y), *self.others]
        return hashlib.sha256(b"".join(X.tobytes() + Y.tobytes() for X, Y in draws)).hexdigest()


def read_rows(
    load: Callable[[], Any],
    keys: BatchKeys,
    task: Task,
    secret: Secret,
    period: str,
    min_rows: int,
    row_counts: RowCounts | None = None,
    named: Task | None = None,
) -> Table:
    """The patients that may be used, under the same rules as in a summary.

    `task` is that of the model, and `named` the one that the user gave. A regressor can take times and events.
    """
    with seeded(secret.seed("data")):
        data = load()
        named = task_of(data, named)
        if named == "survival" and task == "classification":
            raise PartyError(Flag.BAD_MODEL, "Survival needs a bagged regressor, which predicts each patient's risk.")
        whole = _one_batch(list(read_batches(training_rows(data), keys, BATCH_ROWS)), task)
    if named is None:
        refuse_times_and_events(whole.labels)
    columns = label_columns(whole.labels, named if named == "survival" else task, 0)
    label_keys = columns.keys(whole.labels)
    census = Census(columns.has_classes, near=False)  # `find_copies` looks for those, row by row
    census.add(whole, label_keys)
    counted = census.weights().count(whole, label_keys)
    X = counted.batch.rows.tensors[0].numpy()
    labels = counted.batch.labels
    drawn = one_row_each(counted)
    used = counted
    if columns.has_classes:
        drawn = drawn[_in_large_classes(X[drawn], counted.label_keys[drawn])]
        used = counted.select(np.flatnonzero(np.isin(counted.label_keys, counted.label_keys[drawn])))
    check_patient_count(len(drawn), len(used.weights), len(whole.rows), min_rows)

    columns.settle(labels[drawn], np.ones(len(drawn)))
    Y = columns.add(labels[drawn], np.ones(len(drawn))).numpy()
    classes, order = columns.finish()
    numbered = labels.dtype.kind in "biuf"
    if classes and numbered:  # in scikit-learn's order
        order = [order[position] for position in np.argsort([int(name) for name in classes])]
        classes = tuple(sorted(classes, key=int))
    for column, usual in columns.rare().items():
        Y[:, column] = usual
    Y = Y[:, order]
    constant = (Y[0] == Y).all(0)
    others = [
        (X[rows], Y if classes else np.where(constant, Y, columns.matrix(labels[rows]).numpy()))
        for rows in other_draws(counted, drawn, same_label=columns.has_classes)
    ]

    tally = Tally(secret, period)
    tally.add(used)
    if row_counts is not None:
        row_counts.start(data)
        row_counts.add(used)
    layout = Layout(inputs=X.shape[1], outputs=len(order), classes=classes, numbered=numbered)
    return Table(X[drawn], Y, others, layout, tally.cells(), Source.of(tally, data), columns.outcome)


def _one_batch(batches: list[Batch], task: Task) -> Batch:
    """All the rows, with their inputs as one float32 matrix."""
    if not batches:
        raise PartyError(Flag.NO_ROWS, "The data has no rows.")
    if len({batch.rows.shapes for batch in batches}) > 1 or len(batches[0].rows.tensors) > 1:
        raise PartyError(Flag.WRONG_SHAPE, "A bagged model takes one array of inputs, with rows of one shape.")
    whole = Batch.joined(batches)
    rows = whole.rows.map(lambda tensor: tensor.cpu().float().reshape(len(tensor), -1))
    if rows.tensors[0].isinf().any():
        raise PartyError(Flag.NOT_FINITE, "The inputs hold infinite values.")
    if task == "classification" and whole.labels.size > len(whole.labels):
        raise PartyError(Flag.WRONG_SHAPE, "A bagged classifier takes one label a row. For several, use a regressor.")
    return whole._replace(rows=rows)


def _in_large_classes(X: NDArray[np.float32], labels: NDArray[Any]) -> NDArray[np.intp]:
    """The rows, but for those of a class that is small in this draw, or large enough only through its copies."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    too_small = sizes < MIN_CLASS_ROWS
    small = np.flatnonzero(~too_small[codes] & (sizes[codes] < SMALL_CLASS_ROWS))
    if len(small):
        counts = find_copies(X, codes, small).counts
        distinct = np.bincount(codes[small], 1 / counts, minlength=len(sizes))
        # A row or two pass for copies by chance, so only a class that is mostly copies goes.
        too_small |= (distinct > 0) & (distinct < MIN_CLASS_ROWS - 0.5) & (distinct <= sizes / 2)
    return np.flatnonzero(~too_small[codes])
