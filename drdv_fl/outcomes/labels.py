"""A party's labels as columns of numbers, whatever the outcome."""

import logging
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.errors import ConsortiumError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_OUTPUTS, MIN_CLASS_ROWS, Task
from drdv_fl.outcomes.kinds import columns_for
from drdv_fl.outcomes.protocols import LabelColumns
from drdv_fl.outcomes.reading import checked_labels
from drdv_fl.patients.batches import label_array

log = logging.getLogger("drdv_fl")


def label_columns(first: NDArray[Any], task: Task | None, outputs: int) -> LabelColumns:
    """The object that turns a party's labels into the columns of its reply.

    Parameters
    ----------
    first : (rows,) or (rows, labels a row)
        The labels of the first batch. They are looked at here, and must still be added.
    task : "regression", "classification", "survival" or None
        With None, the type of the labels decides.
    outputs : int
        The model's number of outputs. With no `task`, integer labels are refused unless they could number those.
    """
    return columns_for(checked_labels(first), task, outputs)


def label_matrix(y: Any, task: Task | None) -> Tensor:
    """All of `y` as float64 (rows, columns), for a party's own use: no row is withheld."""
    labels = checked_labels(label_array(y))
    return columns_for(labels, task, outputs=None).matrix(labels)


def check_patient_count(patients: int, used: int, seen: int, min_rows: int) -> None:
    """Raise PartyError if there are fewer than `min_rows` `patients` in the `used` ones of the `seen` rows."""
    if patients < max(min_rows, 1):
        raise PartyError(
            Flag.TOO_FEW_ROWS,
            f"Only {patients} patients in {seen} rows can be used, and a summary needs {min_rows}. Classes of fewer "
            f"than {MIN_CLASS_ROWS} patients do not count, and without patient ids the copies of a row count once.",
        )
    if used < seen:
        log.info("Withholding %d rows, whose classes have fewer than %d patients.", seen - used, MIN_CLASS_ROWS)
    if patients < used:
        log.info("The %d rows that are used count as %d patients.", used, patients)


def all_classes(held: Iterable[tuple[str, ...] | None]) -> tuple[str, ...]:
    """From each party's classes to those that any party holds, sorted. There are none in regression."""
    classes: set[str] = set()
    for own in held:
        classes.update(own or ())
    if len(classes) > MAX_OUTPUTS:
        raise ConsortiumError(f"The parties hold {len(classes):,} classes in all, and the limit is {MAX_OUTPUTS}.")
    return tuple(sorted(classes))
