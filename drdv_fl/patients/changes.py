"""How many patients differ between two of a site's replies. What is kept to tell that never leaves the site."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.patients.census import Counted
from drdv_fl.patients.hashing import Hashes
from drdv_fl.patients.shape import Shape, patients_apart
from drdv_fl.patients.tally import MARKS, input_marks, marks
from drdv_fl.tables.arrays import TableArrays

Arrays = Mapping[str, NDArray[Any]]


class RowCounts:
    """Keyed counts of the rows and of the patients behind one reply, and the shape of their columns."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self.start()

    def start(self, data: object = None) -> None:
        """Forget what was added, and begin on the `data` that the site's loader returned."""
        self._rows = np.zeros(MARKS)
        self._marks: list[NDArray[np.uint16]] = []
        self._ids: list[Hashes] = []
        self._shape = Shape(data.names if isinstance(data, TableArrays) else ())

    def add(self, counted: Counted) -> None:
        rows, labels, ids = counted.batch
        flat = labels.reshape(len(labels), -1)
        if flat.dtype.kind not in "biuf":
            flat = np.array([[zlib.crc32(repr(row).encode())] for row in flat.tolist()])
        label_marks = marks(torch.from_numpy(flat.astype(np.float64)), self._key + b"labels")
        both = torch.stack([input_marks(rows.tensors, self._key), label_marks], dim=1)
        row_marks = marks(both, self._key + b"both").numpy()
        np.add.at(self._rows, row_marks, counted.distinct)
        if ids is not None:
            self._marks.append(row_marks.astype(np.uint16))
            self._ids.append(ids)
        self._shape.add(counted)

    def arrays(self) -> Arrays:
        """What the site's log keeps. A patient's mark is the sum of those of its rows, and so holds no id."""
        rows = self._rows.round().astype(np.int64)
        patients = rows
        if self._ids:
            patient_of = np.unique(np.concatenate(self._ids), return_inverse=True)[1]
            sums = np.bincount(patient_of, np.concatenate(self._marks)).astype(np.int64)
            patients = np.bincount(sums % MARKS, minlength=MARKS)
        return {"counts": rows, "patients": patients, **self._shape.arrays()}


def few_changed(now: Arrays, before: Arrays, least: int) -> int:
    """About how many patients differ, if that is fewer than `least`, and otherwise 0.

    Both come from `RowCounts.arrays`, but version 1 of the log has only the counts of rows.
    """
    changed = {name: _changed(now[name], before[name]) for name in ("counts", "patients") if name in before}
    for count in changed.values():
        if 0 < count < least:
            return count
    # Another encoding, such as a refitted scaler, makes every row look new.
    if "moments" in before and 2 * changed["counts"] > now["counts"].sum():
        return patients_apart(now, before, least)
    return 0


def _changed(now: NDArray[np.int64], before: NDArray[np.int64]) -> int:
    """The number that were added or the number that were removed, whichever is larger."""
    change = now - before
    return int(max(change.clip(min=0).sum(), -change.clip(max=0).sum()))
