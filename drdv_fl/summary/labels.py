"""Labels as the columns of a summary: values for regression, one indicator for each class."""

from collections import Counter
from numbers import Real
from typing import Any, Literal, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.errors import PartyError
from drdv_fl.flags import Flag
from drdv_fl.limits import MAX_NAME_LENGTH, MAX_OUTPUTS, MIN_CLASS_ROWS

Task = Literal["regression", "classification"]


class LabelColumns(Protocol):
    def admit(self, features: Tensor, labels: NDArray[Any]) -> tuple[Tensor, Tensor]:
        """The feature rows that may enter the summary now, and their label columns."""

    def finish(self) -> tuple[tuple[str, ...] | None, list[int]]:
        """The class names (None for regression) and the positions of the label columns that may leave."""


def label_columns(first: NDArray[Any], task: Task | None, outputs: int) -> LabelColumns:
    """Floats are regression. Bools and text are classes, and so are integers that fit the model's outputs."""
    if task == "regression" or (task is None and _typed(first).dtype.kind == "f"):
        return _Values(_typed(first).shape[1])
    return _Classes(None if task else outputs)


def _typed(labels: NDArray[Any]) -> NDArray[Any]:
    """Labels as (rows, columns) of numbers or text, with missing ones refused."""
    labels = labels.reshape(len(labels), -1)
    if labels.dtype == object:
        values = labels.ravel().tolist()
        if not any(all(isinstance(value, kind) for value in values) for kind in (str, (Real, np.bool))):
            raise PartyError(Flag.BAD_LABELS, "Some labels are missing, or text is mixed with numbers.")
        labels = np.array(values).reshape(labels.shape)
    if labels.dtype.kind not in "biufUT":
        raise PartyError(Flag.BAD_LABELS, f"Labels must be numbers, bools or text, got {labels.dtype}.")
    if labels.dtype.kind == "f" and not np.isfinite(labels).all():
        raise PartyError(Flag.NOT_FINITE, "The labels hold NaN or infinite values. Drop those rows first.")
    if not 1 <= labels.shape[1] <= MAX_OUTPUTS:
        raise PartyError(Flag.WRONG_SHAPE, f"A row may have 1 to {MAX_OUTPUTS} labels, got {labels.shape[1]}.")
    return labels


class _Values:
    """Regression labels.

    A column that is constant but for a few rows (a rare outcome stored as 0.0 and 1.0) would single out those
    rows just as a small class does, so the party declines.
    """

    def __init__(self, width: int) -> None:
        # If a column is nearly constant, its usual value is among the first few rows.
        self._head = np.empty((0, width))
        self._differing = np.zeros((MIN_CLASS_ROWS, width), dtype=int)  # later rows that differ from each of them

    def admit(self, features: Tensor, labels: NDArray[Any]) -> tuple[Tensor, Tensor]:
        values = self._numbers(labels)
        if values.shape[1] != self._head.shape[1]:
            raise PartyError(Flag.WRONG_SHAPE, "The number of labels in a row changes between batches.")
        self._head, later = np.split(np.vstack([self._head, values]), [MIN_CLASS_ROWS])
        self._differing[: len(self._head)] += (later != self._head[:, None]).sum(axis=1)
        return features, torch.from_numpy(values).to(features.device)

    def finish(self) -> tuple[None, list[int]]:
        differing = self._differing[: len(self._head)] + (self._head != self._head[:, None]).sum(axis=1)
        if ((differing > 0) & (differing < MIN_CLASS_ROWS)).any():
            raise PartyError(
                Flag.TOO_FEW_CASES,
                f"A label column is constant but for fewer than {MIN_CLASS_ROWS} rows. "
                "If these are classes, pass task='classification', which withholds only those rows.",
            )
        return None, list(range(self._head.shape[1]))

    @staticmethod
    def _numbers(labels: NDArray[Any]) -> NDArray[np.float64]:
        labels = _typed(labels)
        if labels.dtype.kind in "UT":
            raise PartyError(Flag.BAD_LABELS, "task='regression' needs numeric labels, got text.")
        return labels.astype(np.float64)


class _Classes:
    """Class labels. A row is held back until its class is large enough to hide it, and for good if never."""

    def __init__(self, outputs: int | None) -> None:
        self._outputs = outputs
        self._counts: Counter[str] = Counter()  # in the order of the label columns
        self._held: tuple[Tensor, Tensor] | None = None

    def admit(self, features: Tensor, labels: NDArray[Any]) -> tuple[Tensor, Tensor]:
        names = self._names(labels)
        self._counts.update(names)
        if len(self._counts) > MAX_OUTPUTS or max(map(len, self._counts)) > MAX_NAME_LENGTH:
            raise PartyError(
                Flag.BAD_LABELS,
                f"There may be at most {MAX_OUTPUTS} classes, with names of at most {MAX_NAME_LENGTH} characters.",
            )
        column = {name: position for position, name in enumerate(self._counts)}
        codes = torch.tensor([column[name] for name in names], device=features.device)
        if self._held is not None:
            features, codes = torch.cat([self._held[0], features]), torch.cat([self._held[1], codes])
        ready = torch.tensor(list(self._counts.values()), device=codes.device)[codes] >= MIN_CLASS_ROWS
        self._held = features[~ready], codes[~ready]
        return features[ready], torch.eye(len(column), dtype=torch.float64, device=codes.device)[codes[ready]]

    def finish(self) -> tuple[tuple[str, ...], list[int]]:
        # Sorted by name, since the order of first appearance would give away the first rows' labels.
        names = tuple(sorted(name for name, count in self._counts.items() if count >= MIN_CLASS_ROWS))
        return names, [list(self._counts).index(name) for name in names]

    def _names(self, labels: NDArray[Any]) -> list[str]:
        labels = _typed(labels)
        if labels.shape[1] != 1:
            raise PartyError(
                Flag.WRONG_SHAPE,
                f"Classes need one label a row, got {labels.shape[1]}. For several, pass task='regression'.",
            )
        if labels.dtype.kind in "UT":
            return list(labels[:, 0].tolist())
        codes = labels[:, 0].astype(np.int64)
        if (codes != labels[:, 0]).any():
            raise PartyError(Flag.BAD_LABELS, "Class labels must be whole numbers, bools or text.")
        if self._outputs is not None and (codes.min() < 0 or codes.max() >= max(2, self._outputs)):
            raise PartyError(
                Flag.BAD_LABELS,
                f"The labels are integers outside 0 to {max(2, self._outputs) - 1}, which a model with "
                f"{self._outputs} output(s) cannot have as classes. Pass task='regression' or 'classification'.",
            )
        return list(map(str, codes.tolist()))
