"""Which patient each row of a table belongs to."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drdv_fl.definitions.spelling import folded
from drdv_fl.tables.cells import MISSING
from drdv_fl.tables.identifiers import is_patient_name
from drdv_fl.tables.parties import PartyRows
from drdv_fl.tables.sheet import Sheet


@dataclass(frozen=True)
class PatientIds:
    """The `column` of ids, as `numbers`, (rows,). A row without an id has a negative number of its own."""

    column: str
    numbers: NDArray[np.int64]

    def first_rows(self, parties: PartyRows) -> NDArray[np.bool]:
        """Whether each row is its patient's first. Two hospitals may use one id for different patients."""
        first = np.zeros(len(self.numbers), dtype=bool)
        for rows in parties.values():
            first[rows[np.unique(self.numbers[rows], return_index=True)[1]]] = True
        return first

    def note(self, parties: PartyRows) -> str:
        """A sentence for the user."""
        text = f"Column {self.column!r} shows {self.first_rows(parties).sum():,} patients, and each counts once."
        without = np.count_nonzero(self.numbers < 0)
        return f"{text} Each of the {without:,} rows without an id counts as one of them." if without else text


def patient_ids(sheet: Sheet, named: str | None, used: Collection[str]) -> PatientIds | None:
    """The ids in the column `named`, or else in a column whose name says that it holds them. None if there are none.

    A column that is `used` for something else is never taken by its name. Of several, the one with the fewest patients
    is taken.
    """
    if named and (found := _read(sheet, named)):
        return found
    taken = set(map(folded, used))
    candidates = [_read(sheet, name) for name in sheet.columns if is_patient_name(name) and folded(name) not in taken]
    # A column "patient" with two values answers a question.
    usable = [ids for ids in candidates if ids and ids.numbers.max() >= 2]
    return min(usable, key=lambda ids: len(np.unique(ids.numbers)), default=None)


def _read(sheet: Sheet, name: str) -> PatientIds | None:
    """Ids are compared as text, so "1.10" is not "1.1"."""
    cells = sheet.completed([name], strict=False).cells(name)
    texts = np.array([None if text in MISSING else text for text in map(folded, cells.texts)], dtype=object)
    numbers = pd.factorize(texts)[0][cells.codes].astype(np.int64)
    missing = numbers < 0
    if missing.all():
        return None
    numbers[missing] = -1 - np.arange(missing.sum())
    return PatientIds(cells.name, numbers)
