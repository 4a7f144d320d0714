"""What a schema makes of one party's table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import Task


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
    task : "survival" or None
        The task, where the labels do not show it.
    """

    patients: NDArray[np.int64] | None = None
    names: Sequence[str] = ()
    lacking: Sequence[str] = ()
    task: Task | None = None


def task_of(data: object, named: Task | None) -> Task | None:
    """The task that the user `named`, or else the one that the `data` of a site's loader carries."""
    return named or (data.task if isinstance(data, TableArrays) else None)
