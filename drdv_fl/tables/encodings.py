"""The parts of a schema: how one column of a table becomes columns of X, or the labels y."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_OUTPUTS, MIN_ROWS
from drdv_fl.definitions.spelling import with_known_keys
from drdv_fl.storage.documents import Record
from drdv_fl.tables.cells import Column, category, read_column, read_text
from drdv_fl.tables.sheet import Cells, Sheet

log = logging.getLogger("drdv_fl")

CLIP = 5  # in units of the scale, so that one mistyped number cannot dominate
WILD_LABEL = 10  # a label is refused if the gap to the others is this many times their whole range
MAX_CATEGORIES = 1000
MAX_UNKNOWN = 0.2  # the fraction of a column's rows that may be outside its categories

Category = Annotated[str, BeforeValidator(lambda value: category(str(value)))]


class EditedRecord(Record):
    """Part of a file that people edit, whose keys may have any letter case."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        return with_known_keys(given, cls.model_fields) if isinstance(given, Mapping) else given


class Number(EditedRecord):
    """A numeric predictor, which becomes its z-score, (x - mean) / scale, clipped at `CLIP`.

    A missing number is taken to be the mean. With `gaps`, a second column of X indicates it.
    """

    mean: float = Field(allow_inf_nan=False)
    scale: float = Field(gt=0, allow_inf_nan=False)
    gaps: bool = True

    @property
    def width(self) -> int:
        """The number of columns of X that it fills."""
        return 2 if self.gaps else 1

    def names(self, column: str) -> list[str]:
        """What each of those stands for, if the table calls this `column`."""
        return [column, f"{column} is missing"][: self.width]

    def read(self, cells: Cells) -> Column:
        """Parse the cells. Raises InputError at the first that is neither a number nor missing."""
        return read_column(cells, numeric=True)

    def fill(self, column: Column, out: NDArray[np.float32]) -> None:
        """Write the encoded column into `out`, of shape (rows, width)."""
        scores = column.values / self.scale - self.mean / self.scale  # subtracting first could overflow
        out[:, 0] = column.per_row(scores.clip(-CLIP, CLIP), if_missing=0)
        if self.gaps:
            out[:, 1] = column.codes < 0


class Categories(EditedRecord):
    """A categorical predictor, one-hot encoded. A missing or unlisted value has zeros in all its columns.

    `others` says that unlisted values are expected. Without it, a few are logged and many are refused.
    """

    categories: tuple[Category, ...] = Field(min_length=1, max_length=MAX_CATEGORIES)
    others: bool = False

    @property
    def width(self) -> int:
        """The number of columns of X that it fills."""
        return len(self.categories)

    def names(self, column: str) -> list[str]:
        """What each of those stands for, if the table calls this `column`."""
        return [f"{column} = {name}" for name in self.categories]

    def in_sorted_order(self) -> Self:
        """The same, with its columns of X in the order of the categories' names."""
        return self.model_copy(update={"categories": _sorted(self.categories)})

    def read(self, cells: Cells) -> Column:
        """Parse the cells. Raises InputError if too many are unlisted, which points to another spelling."""
        column = read_text(cells)
        if self.others:
            return column
        unknown = ~np.isin(column.values, self.categories)
        unknown_rows = column.counts[unknown].sum()
        if unknown_rows:
            first = _describe_first(cells, column, unknown)
            problem = f"{first}, and the schema lists only {list(self.categories)!r:.200}."
            if unknown_rows > MAX_UNKNOWN * len(column.codes):
                raise InputError(f"{problem} Spell its {unknown_rows:,} such rows as the schema does.")
            log.warning("%s Its %d such rows count as missing.", problem, unknown_rows)
        return column

    def fill(self, column: Column, out: NDArray[np.float32]) -> None:
        """Write the encoded column into `out`, of shape (rows, width), which must hold zeros."""
        positions = _positions(column, self.categories)
        listed_rows = np.flatnonzero(positions >= 0)
        out[listed_rows, positions[listed_rows]] = 1


Encoding = Number | Categories


class Target(EditedRecord):
    """The column to predict.

    With `positive`, the label is whether the cell is one of those values. With only `classes`, it is the cell's
    position among them. With neither, it is the cell's number. With `time`, the label is the number in that column and
    whether the event happened then, which it did if the cell is one of `positive`.
    """

    name: str
    classes: tuple[Category, ...] = Field(default=(), max_length=MAX_OUTPUTS)
    positive: tuple[Category, ...] = ()
    time: str | None = None  # from version 3 of the schema

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.classes)) < len(self.classes) or len(self.classes) == 1:
            raise ValueError("classes must be at least two, and all different")
        if self.classes and not set(self.positive) < set(self.classes):
            raise ValueError("positive must be some of the classes, but not all")
        if self.time and not self.positive:
            raise ValueError('with a time, positive must name the values that mean an event, such as ["1"]')
        return self

    @property
    def outputs(self) -> int | None:
        """The number of classes; None for regression and survival."""
        if self.time:
            return None
        if self.positive:
            return 2
        return len(self.classes) or None

    @property
    def columns(self) -> list[str]:
        """The names of those that it is read from."""
        return [self.name, self.time] if self.time else [self.name]

    def in_sorted_order(self) -> Self:
        """The same, with its classes numbered in the order of their names."""
        return self.model_copy(update={"classes": _sorted(self.classes), "positive": _sorted(self.positive)})

    def labels(self, sheet: Sheet) -> NDArray[Any]:
        """y: integers for classes, floats for regression, or (rows, 2) for survival. No cell may be missing."""
        values = self._values(sheet.cells(self.name))
        if not self.time:
            return values
        cells = sheet.cells(self.time)
        times = read_column(cells, numeric=True)
        if (times.values < 0).any():
            raise InputError(f"{_describe_first(cells, times, times.values < 0)}, but a time cannot be negative.")
        return np.column_stack([times.per_row(times.values, if_missing=np.nan), values])

    def _values(self, cells: Cells) -> NDArray[Any]:
        if not (self.classes or self.positive):
            column = read_column(cells, numeric=True)
            _check_for_a_wild_label(cells, column)
            return column.per_row(column.values, if_missing=np.nan)
        column = read_text(cells)
        if self.classes:
            unknown = ~np.isin(column.values, self.classes)
            if unknown.any():
                first = _describe_first(cells, column, unknown)
                raise InputError(f"{first}, but the classes are {list(self.classes)!r:.200}.")
        if self.positive:
            return (_positions(column, self.positive) >= 0).astype(np.int64)
        return _positions(column, self.classes)


def _sorted(names: Sequence[str]) -> tuple[str, ...]:
    """As numbers if they all are, so that class 10 follows class 9, and otherwise as text."""
    try:
        return tuple(sorted(sorted(names), key=_finite))
    except ValueError:
        return tuple(sorted(names))


def _finite(name: str) -> float:
    if not math.isfinite(number := float(name)):
        raise ValueError(name)
    return number


def _positions(column: Column, names: Sequence[str]) -> NDArray[np.int64]:
    """Each row's position in `names`, or -1 if it is missing or not among them."""
    position_of = {name: position for position, name in enumerate(names)}
    positions = np.array([position_of.get(name, -1) for name in column.names()], dtype=np.int64)
    return column.per_row(positions, if_missing=-1)


def _check_for_a_wild_label(cells: Cells, column: Column) -> None:
    """Raise InputError if one number would drown all the others. Unlike a predictor, a label is not clipped."""
    numbers = column.values.repeat(column.counts)
    if len(numbers) < MIN_ROWS:
        return
    for suspect, rest in ((numbers[0], numbers[1:]), (numbers[-1], numbers[:-1])):
        width = rest[-1] - rest[0]
        if width and np.abs(rest - suspect).min() > WILD_LABEL * width:
            first = _describe_first(cells, column, column.values == suspect)
            raise InputError(
                f"{first}, far from all its other numbers. Correct or empty that cell or, if it is real, predict the "
                "logarithm."
            )


def _describe_first(cells: Cells, column: Column, marked: NDArray[np.bool]) -> str:
    """Quote the first row whose value the mask `marked`, over `column.values`, marks."""
    row = np.argmax(column.per_row(marked, if_missing=False))
    return cells.describe(cells.codes[row])
