"""The checks that labels of every kind must pass."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_OUTPUTS

# Values of NumPy's `dtype.kind`.
NUMBER_KINDS = "biuf"
TEXT_KINDS = "UT"


def checked_labels(labels: NDArray[Any]) -> NDArray[Any]:
    """`labels` as (rows, labels a row), all numbers or all text.

    Raises
    ------
    PartyError
        If a label is missing, infinite or of another type, or a row has too many.
    """
    labels = labels.reshape(len(labels), -1)
    if labels.dtype == object:
        labels = _without_objects(labels)
    if labels.dtype.kind not in NUMBER_KINDS + TEXT_KINDS:
        raise PartyError(Flag.BAD_LABELS, f"Labels must be numbers, bools or text, got {labels.dtype}.")
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise PartyError(Flag.NOT_FINITE, "The labels hold NaN or infinite values. Drop those rows first.")
    if not 1 <= labels.shape[1] <= MAX_OUTPUTS:
        raise PartyError(Flag.WRONG_SHAPE, f"A row may have 1 to {MAX_OUTPUTS} labels, got {labels.shape[1]}.")
    return labels


def _without_objects(labels: NDArray[Any]) -> NDArray[Any]:
    """An array of Python objects, such as pandas gives, as one of text or of numbers."""
    values = labels.ravel().tolist()
    all_text = all(isinstance(value, str) for value in values)
    all_numbers = all(isinstance(value, Real | np.bool) for value in values)
    if not (all_text or all_numbers):
        raise PartyError(Flag.BAD_LABELS, "Some labels are missing, or text is mixed with numbers.")
    return np.array(values).reshape(labels.shape)
