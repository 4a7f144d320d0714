"""Labels as the columns of a summary: values for regression, one indicator for each class."""

import logging
from collections import Counter
from collections.abc import Iterable
from numbers import Real
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.errors import ConsortiumError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_NAME_LENGTH, MAX_OUTPUTS, MIN_CLASS_ROWS, Task
from drdv_fl.numerics.arrays import HOST
from drdv_fl.patients.batches import label_array

log = logging.getLogger("drdv_fl")


class LabelColumns(Protocol):
    def admit(self, carried: list[Tensor], labels: NDArray[Any]) -> tuple[list[Tensor], Tensor]:
        """Of each `carried` tensor, the rows that may enter the summary now; and their label columns."""

    def finish(self) -> tuple[tuple[str, ...] | None, list[int]]:
        """The class names (None for regression) and the positions of the label columns that may leave."""

    def rare(self) -> dict[int, float]:
        """The usual value of each column that must leave as a constant, since few rows differ from that."""


def label_columns(first: NDArray[Any], task: Task | None, outputs: int) -> LabelColumns:
    """Floats are regression. Bools and text are classes, and so are integers that fit the model's outputs.

    Several numbers a row are as many label columns, such as one for each diagnosis that a patient may have.
    """
    labels = _typed(first)
    return _Values(labels.shape[1]) if _are_values(labels, task) else _Classes(None if task else outputs)


def label_matrix(y: Any, task: Task | None) -> Tensor:
    """All of `y` as (rows, outputs), for a party's own use: no row is withheld."""
    labels = _typed(label_array(y))
    if _are_values(labels, task):
        return torch.from_numpy(_Values.numbers(labels))
    names, codes = np.unique(_Classes(None).checked(labels), return_inverse=True)
    if len(names) > MAX_OUTPUTS:
        raise PartyError(Flag.BAD_LABELS, f"There may be at most {MAX_OUTPUTS} classes. Is task='regression' meant?")
    return torch.from_numpy(np.eye(len(names))[codes])


def _are_values(labels: NDArray[Any], task: Task | None) -> bool:
    kind = labels.dtype.kind
    return task == "regression" or (task is None and kind == "f") or (labels.shape[1] > 1 and kind in "biuf")


def check_row_count(used: int, seen: int, min_rows: int) -> None:
    if used < max(min_rows, 1):
        raise PartyError(
            Flag.TOO_FEW_ROWS,
            f"Only {used} of {seen} rows can be used, and a summary needs {min_rows}. "
            f"Classes of fewer than {MIN_CLASS_ROWS} rows do not count.",
        )
    if used < seen:
        log.info("Withholding %d rows, whose classes have fewer than %d rows.", seen - used, MIN_CLASS_ROWS)


def all_classes(held: Iterable[tuple[str, ...] | None]) -> tuple[str, ...]:
    """The classes that any party holds, in order. There are none in regression."""
    classes = tuple(sorted({name for own in held for name in own or ()}))
    if len(classes) > MAX_OUTPUTS:
        raise ConsortiumError(f"The parties hold {len(classes):,} classes in all, and the limit is {MAX_OUTPUTS}.")
    return classes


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
    rows just as a small class does. It leaves as a constant, and the party declines if no other column varies.
    """

    def __init__(self, width: int) -> None:
        # If a column is nearly constant, its usual value is among the first few rows.
        self._head = np.empty((0, width))
        self._differing = np.zeros((MIN_CLASS_ROWS, width), dtype=int)  # later rows that differ from each of them
        self._one_hot = True  # then the other columns would give a rare one away

    def admit(self, carried: list[Tensor], labels: NDArray[Any]) -> tuple[list[Tensor], Tensor]:
        values = self.numbers(labels)
        if values.shape[1] != self._head.shape[1]:
            raise PartyError(Flag.WRONG_SHAPE, "The number of labels in a row changes between batches.")
        self._one_hot &= np.allclose(values.sum(1), 1)
        self._head, later = np.split(np.vstack([self._head, values]), [MIN_CLASS_ROWS])
        self._differing[: len(self._head)] += (later != self._head[:, None]).sum(axis=1)
        return carried, torch.from_numpy(values)

    def finish(self) -> tuple[None, list[int]]:
        if self.rare() and (self._one_hot or (self._fewest_differing()[0] < MIN_CLASS_ROWS).all()):
            raise PartyError(
                Flag.TOO_FEW_CASES,
                f"A label column is constant but for fewer than {MIN_CLASS_ROWS} rows. "
                "For classes, pass one label a row and task='classification', which withholds only those rows.",
            )
        return None, list(range(self._head.shape[1]))

    def rare(self) -> dict[int, float]:
        counts, usual = self._fewest_differing()
        return {column: float(usual[column]) for column, count in enumerate(counts) if 0 < count < MIN_CLASS_ROWS}

    def _fewest_differing(self) -> tuple[NDArray[Any], NDArray[Any]]:
        differing = self._differing[: len(self._head)] + (self._head != self._head[:, None]).sum(axis=1)
        return differing.min(0), self._head[differing.argmin(0), np.arange(self._head.shape[1])]

    @staticmethod
    def numbers(labels: NDArray[Any]) -> NDArray[np.float64]:
        labels = _typed(labels)
        if labels.dtype.kind in "UT":
            raise PartyError(Flag.BAD_LABELS, "task='regression' needs numeric labels, got text.")
        return labels.astype(np.float64)


class _Classes:
    """Class labels. A row is held back until its class is large enough to hide it, and for good if never."""

    def __init__(self, outputs: int | None) -> None:
        self._outputs = outputs
        self._counts: Counter[str] = Counter()  # in the order of the label columns
        self._held: list[Tensor] = []

    def admit(self, carried: list[Tensor], labels: NDArray[Any]) -> tuple[list[Tensor], Tensor]:
        distinct, places, counts = np.unique(self.checked(labels), return_inverse=True, return_counts=True)
        names = list(map(str, distinct.tolist()))
        self._counts.update(dict(zip(names, counts.tolist(), strict=True)))
        if len(self._counts) > MAX_OUTPUTS or max(map(len, self._counts)) > MAX_NAME_LENGTH:
            raise PartyError(
                Flag.BAD_LABELS,
                f"There may be at most {MAX_OUTPUTS} classes, with names of at most {MAX_NAME_LENGTH} characters.",
            )
        column = {name: position for position, name in enumerate(self._counts)}
        tensors = [*carried, torch.from_numpy(np.array([column[name] for name in names])[places])]
        if self._held:
            tensors, self._held = [torch.cat(pair) for pair in zip(self._held, tensors, strict=True)], []
        if not (ready := torch.tensor(list(self._counts.values()), device=HOST)[tensors[-1]] >= MIN_CLASS_ROWS).all():
            tensors, self._held = [tensor[ready] for tensor in tensors], [tensor[~ready] for tensor in tensors]
        return tensors[:-1], torch.eye(len(column), dtype=torch.float64, device=HOST)[tensors[-1]]

    def finish(self) -> tuple[tuple[str, ...], list[int]]:
        # Sorted by name, since the order of first appearance would give away the first rows' labels.
        names = tuple(sorted(name for name, count in self._counts.items() if count >= MIN_CLASS_ROWS))
        return names, [list(self._counts).index(name) for name in names]

    def rare(self) -> dict[int, float]:
        return {}

    def checked(self, labels: NDArray[Any]) -> NDArray[Any]:
        labels = _typed(labels)
        if labels.shape[1] != 1:
            raise PartyError(
                Flag.WRONG_SHAPE,
                f"Classes need one label a row, got {labels.shape[1]}. For several, use a column of 0 or 1 for each.",
            )
        if labels.dtype.kind in "UT":
            return labels[:, 0]
        codes = labels[:, 0].astype(np.int64)
        if (codes != labels[:, 0]).any():
            raise PartyError(Flag.BAD_LABELS, "Class labels must be whole numbers, bools or text.")
        if self._outputs is not None and (codes.min() < 0 or codes.max() >= max(2, self._outputs)):
            raise PartyError(
                Flag.BAD_LABELS,
                f"The labels are integers outside 0 to {max(2, self._outputs) - 1}, which a model with "
                f"{self._outputs} output(s) cannot have as classes. Pass task='regression' or 'classification'.",
            )
        return codes
