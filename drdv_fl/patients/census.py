"""What each of a party's rows counts for, so that every patient counts once. Nothing here leaves the site."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import MIN_CLASS_ROWS
from drdv_fl.patients.batches import Batch
from drdv_fl.patients.equal_rows import ColumnSample, copies_beyond_chance
from drdv_fl.patients.hashing import Hashes, combined, input_hashes
from drdv_fl.patients.near_rows import Sketches, only_codes, parts_that_count

Floats = NDArray[np.float64]

ROUNDING = 1e-6  # patients by which a sum of weights may fall short


class Counted(NamedTuple):
    """The rows of a batch that may be used.

    Attributes
    ----------
    label_keys : (rows,)
        Equal for equal labels.
    weights : (rows,)
        The part of a patient that each row is.
    distinct : (rows,)
        1 over the number of times that its patient has that very row.
    """

    batch: Batch
    label_keys: Hashes
    weights: Floats
    distinct: Floats

    def select(self, positions: NDArray[np.intp]) -> "Counted":
        """The rows at these positions."""
        batch = self.batch.select(positions)
        return Counted(batch, self.label_keys[positions], self.weights[positions], self.distinct[positions])


@dataclass(frozen=True)
class _Lookup:
    """A number for each of some sorted hashes, and `default` for any other."""

    keys: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    values: Floats = field(default_factory=lambda: np.empty(0))
    default: float = 1.0

    @classmethod
    def of(cls, keys: Hashes, values: Floats) -> "_Lookup":
        keys, values = keys[values != 1], values[values != 1]
        return cls(np.sort(keys), values[keys.argsort()])

    def __getitem__(self, keys: Hashes) -> Floats:
        if not len(self.keys):
            return np.full(len(keys), self.default)
        places = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], self.default)


@dataclass(frozen=True)
class Weights:
    """A row's weight is found by its content, so a second reading may have another order. By default, each is 1."""

    by_row: _Lookup = field(default_factory=_Lookup)
    by_label: _Lookup = field(default_factory=_Lookup)
    by_patient: _Lookup = field(default_factory=_Lookup)

    @property
    def all_one(self) -> bool:
        return not any(len(lookup.keys) or lookup.default != 1 for lookup in vars(self).values())

    def of(self, distinct: Floats, label_keys: Hashes, patients: Hashes | None) -> Floats:
        """The weights of rows whose values in `by_row` are `distinct`."""
        return self.by_label[label_keys] * (distinct if patients is None else self.by_patient[patients])

    def count(self, batch: Batch, label_keys: Hashes) -> Counted:
        """Weigh the rows of `batch`, and leave out those that are withheld."""
        distinct = np.ones(len(label_keys))
        if len(self.by_row.keys):
            distinct = self.by_row[_row_keys(input_hashes(batch.rows.tensors), label_keys, batch.patients)]
        weights = self.of(distinct, label_keys, batch.patients)
        counted = Counted(batch, label_keys, weights, distinct)
        return counted if weights.all() else counted.select(np.flatnonzero(weights))


class Census:
    """Call `add` on each batch, and then `weights`. It keeps 24 bytes a row with patient ids, and 48 without.

    Parameters
    ----------
    classes : bool
        Whether the labels are classes. One of fewer than `MIN_CLASS_ROWS` patients is withheld.
    near : bool
        Whether to look for rows that are nearly equal too.
    """

    def __init__(self, classes: bool, near: bool = True) -> None:
        self._classes = classes
        # Unlike lists of arrays, these grow in place and need no copy to be joined.
        self._inputs = bytearray()
        self._labels = bytearray()
        self._patients = bytearray()
        self._sample = ColumnSample()
        self._sketches = Sketches() if near else None
        self.rows = 0

    def add(self, batch: Batch, label_keys: Hashes) -> None:
        self.rows += len(label_keys)
        inputs = input_hashes(batch.rows.tensors)
        self._inputs += inputs.tobytes()
        self._labels += label_keys.tobytes()
        if batch.patients is not None:
            self._patients += batch.patients.tobytes()
            return
        self._sample.add(batch.rows, inputs)
        if only_codes(batch.rows):
            self._sketches = None
        if self._sketches is not None:
            self._sketches.add(batch.rows)

    def weights(self) -> Weights:
        """With ids, a patient's rows share a weight of 1. Without them, so do the copies of a row."""
        inputs, labels, ids = self._hashes()
        if ids is not None:
            return self._by_ids(inputs, labels, ids)

        keys = _row_keys(inputs, labels, None)
        sizes = _occurrences(keys)
        classes = np.unique(labels) if self._classes else np.array([2**64 - 1], np.uint64)  # or one group for all
        groups = classes.searchsorted(labels).astype(np.uint16)
        by_row = _Lookup()
        if not sizes.all():
            first = np.flatnonzero(sizes)
            copies = copies_beyond_chance(inputs[first], labels[first], sizes[first], groups[first], self._sample)
            by_row = _Lookup.of(keys[first], 1 / copies)
        parts = np.ones(len(classes))
        if self._sketches is not None:
            parts = parts_that_count(self._sketches.rows(), keys, labels, groups, sizes > 0)
        if not self._classes:
            return Weights(by_row, _Lookup(default=float(parts[0])))
        patients = parts * [by_row[keys[groups == group]].sum() for group in range(len(classes))]
        return Weights(by_row, _Lookup.of(classes, parts * ~too_few(patients)))

    def of_every_row(self, weights: Weights) -> Floats:
        """The `weights` of the rows in the order in which they were added, (rows,)."""
        inputs, labels, ids = self._hashes()
        return weights.of(weights.by_row[_row_keys(inputs, labels, ids)], labels, ids)

    def _hashes(self) -> tuple[Hashes, Hashes, Hashes | None]:
        inputs, labels, ids = (np.frombuffer(kept, np.uint64) for kept in (self._inputs, self._labels, self._patients))
        return inputs, labels, ids if len(ids) else None

    def _by_ids(self, inputs: Hashes, labels: Hashes, ids: Hashes) -> Weights:
        keys, sizes = np.unique(_row_keys(inputs, labels, ids), return_counts=True)
        patients, patient_of, visits = np.unique(ids, return_inverse=True, return_counts=True)
        by_label = _Lookup()
        if self._classes:
            classes, class_of = np.unique(labels, return_inverse=True)
            sent = np.where(too_few(np.bincount(class_of, 1 / visits[patient_of])), 0.0, 1.0)
            by_label = _Lookup.of(classes, sent)
            visits = np.bincount(patient_of, sent[class_of]).astype(np.int64).clip(min=1)
        return Weights(_Lookup.of(keys, 1 / sizes), by_label, _Lookup.of(patients, 1 / visits))


def _row_keys(inputs: Hashes, labels: Hashes, patients: Hashes | None) -> Hashes:
    keys = combined(inputs, labels)
    return keys if patients is None else combined(keys, patients)


def too_few(patients: NDArray[Any] | float) -> NDArray[np.bool]:
    """Whether each of these sums of weights is too few patients to hide one among."""
    return np.asarray(patients < MIN_CLASS_ROWS - ROUNDING)


def _occurrences(keys: Hashes) -> NDArray[np.int32]:
    """How often each key occurs, at the place where it first does, and 0 at its later places."""
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    del ordered
    places = np.flatnonzero(np.isin(keys, repeated))
    _, first, counts = np.unique(keys[places], return_index=True, return_counts=True)
    sizes = np.ones(len(keys), np.int32)
    sizes[places] = 0
    sizes[places[first]] = counts
    return sizes
