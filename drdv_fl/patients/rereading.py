"""The check that a loader gives the same rows when it is read again.

Random augmentation makes every row look new. That would hide copies of a peer's rows, and repeats of a party's own, and
would defeat the rule against two summaries of nearly the same patients.
"""

from collections.abc import Iterable

import numpy as np

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.features.inputs import Inputs
from drdv_fl.patients.hashing import Hashes, input_hashes

REREAD_ROWS = 256


class FirstReading:
    """Hashes of the rows that a second reading may begin with: any of a `stream`, which may shuffle, else the first."""

    def __init__(self, stream: bool) -> None:
        self._stream = stream
        self._hashes: list[Hashes] = []
        self._rows = 0

    def add(self, rows: Inputs) -> None:
        """Note the next batch."""
        if self._stream or self._rows < REREAD_ROWS:
            self._hashes.append(input_hashes(rows.tensors))
        self._rows += len(rows)

    def check(self, second_reading: Iterable[Inputs]) -> None:
        """Raise PartyError unless the first rows of `second_reading` were all seen before."""
        if not self._rows:
            return
        seen = np.concatenate(self._hashes)
        reread = 0
        for rows in second_reading:
            if not np.isin(input_hashes(rows.tensors), seen).all():
                raise PartyError(
                    Flag.RANDOM_ROWS,
                    "Reading the data twice gave different rows. For the valuation, return a Dataset of the training "
                    "rows with the transform that you use for evaluation. Training can keep its augmentation.",
                )
            reread += len(rows)
            if reread >= REREAD_ROWS:
                return
