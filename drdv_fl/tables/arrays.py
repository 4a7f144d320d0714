"""What a schema makes of one party's table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class TableArrays(tuple[NDArray[np.float32], NDArray[Any]]):
    """The pair `(X, y)`. Handed to a valuation as it is, it also tells that what the arrays alone cannot.

    Attributes
    ----------
    patients : array of int, shape (rows,), or None
        Equal for the rows of one patient. None if the table does not say.
    names : sequence of str
        What each column of X stands for.
    lacking : sequence of str
        The schema's columns that the table does not have.
    """

    patients: NDArray[np.int64] | None = None
    names: Sequence[str] = ()
    lacking: Sequence[str] = ()
