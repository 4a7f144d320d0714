"""A consortium in one process: each hospital's rows as arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import MIN_CLASS_ROWS
from drdv_fl.tables.prepared import Prepared


@dataclass(frozen=True)
class Consortium:
    parties: dict[str, tuple[NDArray[np.float32], NDArray[Any]]]
    classes: int | None
    notes: list[str]

    @classmethod
    def of(cls, table: Prepared) -> "Consortium":
        # Encoded in the parties' order, so that each one's rows are a slice and no copy.
        order, classes = np.concatenate(list(table.parties.values())), table.schema.target.outputs
        X = table.schema.encode({name: replace(x, codes=x.codes[order]) for name, x in table.columns.items()})
        ends = np.cumsum([len(rows) for rows in table.parties.values()])[:-1]
        parts = zip(np.split(X, ends), np.split(table.y[order], ends), strict=True)
        parties, notes = dict(zip(table.parties, parts, strict=True)), list(table.notes)
        counts = np.concatenate([np.bincount(y) for _, y in parties.values()]) if classes else np.zeros(0)
        if withheld := counts[counts < MIN_CLASS_ROWS].sum():
            notes.append(
                f"{withheld:,} rows are not valued: their class has under {MIN_CLASS_ROWS} rows at their party."
            )
        return cls(parties, classes, notes)

    @property
    def inputs(self) -> int:
        return int(next(iter(self.parties.values()))[0].shape[1])
