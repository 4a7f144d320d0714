"""The patients on whom a simulation measures its models, and whom no part of their training has seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.tables.cells import Column
from drdv_fl.tables.encodings import Encoding, Number
from drdv_fl.tables.prepared import Prepared
from drdv_fl.tables.scales import fit_number

Rows = tuple[NDArray[np.float32], NDArray[Any]]

HELD_OUT = 0.25  # of each hospital's patients
MAX_HELD_OUT = 2000


@dataclass(frozen=True)
class Holdout:
    """By hospital: all the rows of the patients that `train`, and one row of each patient that is in the `test`."""

    train: dict[str, Rows]
    test: dict[str, Rows]

    @classmethod
    def of(cls, table: Prepared, seed: int) -> "Holdout":
        """If the schema was drafted from these rows, its means and scales are fitted again on those that train."""
        generator = np.random.default_rng(seed)
        ids = table.patients.numbers if table.patients else np.arange(len(table.y))
        train, test = zip(*(_split(rows, ids, generator) for rows in table.parties.values()), strict=True)
        schema = table.schema
        if table.drafted:
            training = np.concatenate(train)
            features = {name: _refitted(x, table.columns[name], training) for name, x in schema.features.items()}
            schema = schema.model_copy(update={"features": features})

        # One array holds all the parts, each of which is a slice of it.
        order = np.concatenate([*train, *test])
        X = schema.encode({name: replace(column, codes=column.codes[order]) for name, column in table.columns.items()})
        ends = np.cumsum([len(rows) for rows in (*train, *test)])[:-1]
        parts = list(zip(np.split(X, ends), np.split(table.y[order], ends), strict=True))
        names = list(table.parties)
        return cls(dict(zip(names, parts, strict=False)), dict(zip(names, parts[len(names) :], strict=True)))


def _split(
    rows: NDArray[np.intp], ids: NDArray[np.int64], generator: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """One hospital's `rows`, as those that train and those that test."""
    shuffled = generator.permutation(rows)
    one_each = shuffled[np.unique(ids[shuffled], return_index=True)[1]]
    test = generator.permutation(one_each)[: min(MAX_HELD_OUT, int(HELD_OUT * len(one_each)))]
    return rows[~np.isin(ids[rows], ids[test])], test


def _refitted(encoding: Encoding, column: Column, rows: NDArray[np.intp]) -> Encoding:
    own = replace(column, codes=column.codes[rows])
    if not isinstance(encoding, Number) or not own.counts.any():
        return encoding
    return fit_number(own).model_copy(update={"gaps": encoding.gaps})
