"""A consortium in one process: each hospital's rows as arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import MIN_CLASS_ROWS
from drdv_fl.outcomes.kinds import simulated_labels
from drdv_fl.outcomes.protocols import SimulatedLabels
from drdv_fl.tables.findings import findings
from drdv_fl.tables.prepared import Prepared

MAX_FINDINGS = 20


@dataclass(frozen=True)
class Consortium:
    """Every hospital's rows, ready for a model.

    Attributes
    ----------
    parties : dict of (X, y)
        By name. X is (rows, inputs), and y is (rows,).
    classes : int or None
        How many classes there are, numbered from 0. None for regression.
    notes : list of str
        What the user should be told about how the rows were prepared.
    """

    parties: dict[str, tuple[NDArray[np.float32], NDArray[Any]]]
    classes: int | None
    notes: list[str]

    @classmethod
    def of(cls, table: Prepared) -> "Consortium":
        """Encode a table by its schema, and divide the rows among its parties."""
        # The rows are encoded in the parties' order, so that each party's are a slice and not a copy.
        order = np.concatenate(list(table.parties.values()))
        columns = {name: replace(column, codes=column.codes[order]) for name, column in table.columns.items()}
        X = table.schema.encode(columns)
        y = table.y[order]

        parties = {}
        start = 0
        for name, rows in table.parties.items():
            own = slice(start, start + len(rows))
            parties[name] = X[own], y[own]
            start = own.stop

        classes = table.schema.target.outputs
        labels = simulated_labels(classes)
        withheld = sum(labels.withheld_rows(own_y) for _, own_y in parties.values())
        found = [f"At {finding.party!r}: {finding.advice}" for finding in findings(table)]
        notes = [*table.notes, *found[:MAX_FINDINGS]]
        if len(found) > MAX_FINDINGS:
            notes.append(f"{len(found) - MAX_FINDINGS:,} more such findings. 'drdv-fl check' lists all of a table's.")
        if withheld:
            notes.append(
                f"{withheld:,} rows are not valued: their class has under {MIN_CLASS_ROWS} rows at their party."
            )
        return cls(parties, classes, notes)

    @property
    def inputs(self) -> int:
        """The number of columns of X."""
        X, _ = next(iter(self.parties.values()))
        return int(X.shape[1])

    @property
    def labels(self) -> SimulatedLabels:
        """What can be done with this kind of labels."""
        return simulated_labels(self.classes)
