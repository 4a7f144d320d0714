"""A consortium in one process: each hospital's rows as arrays."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import MIN_CLASS_ROWS
from drdv_fl.outcomes.kinds import simulated_labels
from drdv_fl.outcomes.protocols import SimulatedLabels
from drdv_fl.simulation.holdout import Holdout
from drdv_fl.tables.findings import findings
from drdv_fl.tables.prepared import Prepared

MAX_FINDINGS = 20


@dataclass(frozen=True)
class Consortium:
    """Every hospital's rows, ready for a model.

    Attributes
    ----------
    parties : dict of (X, y)
        By name. X is (rows, inputs), and y is (rows,), or (rows, 2) for times and events.
    classes : int or None
        How many classes there are, numbered from 0. None for regression.
    notes : list of str
        What the user should be told about how the rows were prepared.
    patients : dict of array of int
        For the parties that have patient ids, each row's, (rows,).
    holdout : Holdout or None
        If there is one, models are trained only on its part of the rows. The valuation still takes them all.
    """

    parties: dict[str, tuple[NDArray[np.float32], NDArray[Any]]]
    classes: int | None
    notes: list[str]
    patients: dict[str, NDArray[np.int64]] = field(default_factory=dict)
    holdout: Holdout | None = None

    @classmethod
    def of(cls, table: Prepared) -> "Consortium":
        """Encode a table by its schema, and divide the rows among its parties."""
        # The rows are encoded in the parties' order, so that each party's are a slice and not a copy.
        order = np.concatenate(list(table.parties.values()))
        columns = {name: replace(column, codes=column.codes[order]) for name, column in table.columns.items()}
        X = table.schema.encode(columns)
        y = table.y[order]

        parties = {}
        patients = {}
        start = 0
        for name, rows in table.parties.items():
            own = slice(start, start + len(rows))
            parties[name] = X[own], y[own]
            start = own.stop
            if table.patients and (table.patients.numbers[rows] >= 0).any():
                patients[name] = table.patients.numbers[rows]

        classes = table.schema.target.outputs
        labels = simulated_labels(y, classes)
        withheld = sum(
            labels.withheld_rows(y, _weights(patients.get(name), len(y))) for name, (_, y) in parties.items()
        )
        found = [f"At {finding.party!r}: {finding.advice}" for finding in findings(table)]
        notes = [*table.notes, *found[:MAX_FINDINGS]]
        if len(found) > MAX_FINDINGS:
            notes.append(f"{len(found) - MAX_FINDINGS:,} more such findings. 'drdv-fl check' lists all of a table's.")
        if withheld:
            notes.append(
                f"{withheld:,} rows are not valued: their class has under {MIN_CLASS_ROWS} patients at their party."
            )
        return cls(parties, classes, notes, patients)

    def data(self, name: str) -> tuple[NDArray[Any], ...]:
        """What a party hands to the valuation: X, y and, if it has them, its patient ids."""
        return (*self.parties[name], self.patients[name]) if name in self.patients else self.parties[name]

    def with_one_row_each(self, seed: int) -> "Consortium":
        """With one row of each patient, chosen at random, so that a sample of the rows is one of patients."""
        if not self.patients:
            return self
        generator = np.random.default_rng(seed)
        parties = dict(self.parties)
        for name, ids in self.patients.items():
            order = generator.permutation(len(ids))
            kept = np.sort(order[np.unique(ids[order], return_index=True)[1]])
            X, y = parties[name]
            parties[name] = X[kept], y[kept]
        return Consortium(parties, self.classes, [*self.notes, "One row of each patient is used, chosen at random."])

    @property
    def inputs(self) -> int:
        """The number of columns of X."""
        X, _ = next(iter(self.parties.values()))
        return int(X.shape[1])

    @property
    def labels(self) -> SimulatedLabels:
        """What can be done with this kind of labels."""
        return simulated_labels(next(iter(self.parties.values()))[1], self.classes)


def _weights(ids: NDArray[np.int64] | None, rows: int) -> NDArray[np.float64]:
    """The part of a patient that each row is."""
    if ids is None:
        return np.ones(rows)
    _, patient_of, visits = np.unique(ids, return_inverse=True, return_counts=True)
    return np.asarray(1 / visits[patient_of])
