"""A schema: how a table becomes arrays, fixed beforehand so that every party can apply it to its own rows alone."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_OUTPUTS
from drdv_fl.definitions.spelling import folded, with_known_keys
from drdv_fl.storage.documents import Document, Record
from drdv_fl.storage.files import PathLike
from drdv_fl.tables.cells import Column, category, missing, read_column, read_text
from drdv_fl.tables.formats import MAX_COLUMNS, Header
from drdv_fl.tables.models import network
from drdv_fl.tables.sheet import Cells, Sheet, frame_sheet, read_sheet

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger("drdv_fl")

CLIP = 5
MAX_CATEGORIES = 1000
MAX_VALUES = 500_000_000
MAX_UNKNOWN = 0.2  # of a column's rows

Category = Annotated[str, BeforeValidator(lambda value: category(str(value)))]


class _Typed(Record):
    """Part of a file that people edit, whose keys may have any letter case."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        return with_known_keys(given, cls.model_fields) if isinstance(given, Mapping) else given


class Number(_Typed):
    """Standardised and clipped. A missing one is the mean, and with `gaps` it also has an indicator."""

    mean: float = Field(allow_inf_nan=False)
    scale: float = Field(gt=0, allow_inf_nan=False)
    gaps: bool = True

    @property
    def width(self) -> int:
        return 1 + self.gaps

    def read(self, cells: Cells) -> Column:
        return read_column(cells, numeric=True)

    def fill(self, column: Column, out: NDArray[np.float32]) -> None:
        out[:, 0] = np.append((column.values / self.scale - self.mean / self.scale).clip(-CLIP, CLIP), 0)[column.codes]
        out[:, 1:] = column.codes[:, None] < 0


class Categories(_Typed):
    """An indicator for each. A missing value has none, and nor has another, of which `others` says to expect many."""

    categories: tuple[Category, ...] = Field(min_length=1, max_length=MAX_CATEGORIES)
    others: bool = False

    @property
    def width(self) -> int:
        return len(self.categories)

    def read(self, cells: Cells) -> Column:
        column = read_text(cells)
        unknown = ~np.isin(column.values, self.categories)
        if not self.others and (count := column.counts[unknown].sum()):
            text = f"{_first(cells, column, unknown)}, and the schema lists only {list(self.categories)!r:.200}."
            if count > MAX_UNKNOWN * len(column.codes):
                raise InputError(f"{text} Spell its {count:,} such rows as the schema does.")
            log.warning("%s Its %d such rows count as missing.", text, count)
        return column

    def fill(self, column: Column, out: NDArray[np.float32]) -> None:
        places = _positions(column, self.categories)
        out[np.flatnonzero(places >= 0), places[places >= 0]] = 1


Feature = Number | Categories


class Target(_Typed):
    """One of `classes`; or whether it is among those that are `positive`; or, with neither, a number."""

    name: str
    classes: tuple[Category, ...] = Field(default=(), max_length=MAX_OUTPUTS)
    positive: tuple[Category, ...] = ()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(self.classes)) < len(self.classes) or len(self.classes) == 1:
            raise ValueError("classes must be at least two, and all different")
        if self.classes and not set(self.positive) < set(self.classes):
            raise ValueError("positive must be some of the classes, but not all")
        return self

    @property
    def outputs(self) -> int | None:
        """The number of classes; None for regression."""
        return 2 if self.positive else len(self.classes) or None

    def labels(self, cells: Cells) -> NDArray[Any]:
        """Values, or the classes' positions. No cell may be missing."""
        if not self.outputs:
            return read_column(cells, numeric=True).numbers()
        column = read_text(cells)
        if self.classes and (unknown := ~np.isin(column.values, self.classes)).any():
            raise InputError(f"{_first(cells, column, unknown)}, but the classes are {list(self.classes)!r:.200}.")
        return (_positions(column, self.positive) >= 0) * 1 if self.positive else _positions(column, self.classes)


def _feature(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    return (Categories if "categories" in map(folded, given) else Number).parse(given)


class Schema(_Typed, Document):
    """The columns to read from a table, and how each becomes numbers. `drdv-fl schema` drafts one."""

    kind: Literal["drdv-fl schema"] = "drdv-fl schema"
    version: Literal[1] = 1
    target: Target
    features: dict[str, Annotated[Feature, BeforeValidator(_feature)]] = Field(min_length=1, max_length=MAX_COLUMNS)

    @model_validator(mode="after")
    def _has_distinct_columns(self) -> Self:
        if len(set(map(folded, [self.target.name, *self.features]))) <= len(self.features):
            raise ValueError("the target and the features must all be different columns")
        return self

    @property
    def inputs(self) -> int:
        """The number of columns of X."""
        return sum(feature.width for feature in self.features.values())

    @property
    def outputs(self) -> int:
        """The number of classes, or 1 for regression."""
        return self.target.outputs or 1

    @property
    def fingerprint(self) -> str:
        """A hash of the content, which the file's layout and spelling do not change."""
        parts = [self.target.model_copy(update={"name": folded(self.target.name)}), *self._ordered().values()]
        described = repr([*map(folded, self._ordered()), *(part.model_dump_json() for part in parts)])
        return hashlib.sha256(described.encode()).hexdigest()

    def read(
        self, table: PathLike | pd.DataFrame, columns: Sequence[str] = ()
    ) -> tuple[NDArray[np.float32], NDArray[Any]]:
        """A party's `(X, y)`, from its file or DataFrame. `columns` names those of a file without a header.

        Rows without a target are dropped, and the logger "drdv_fl" says how many.
        """
        header = Header([self.target.name], columns)
        sheet = frame_sheet(table) if isinstance(table, pd.DataFrame) else read_sheet([Path(table)], header)
        sheet = with_target(sheet, self.target.name)
        log.info("%s", " ".join(sheet.notes()))
        return self.encode(self.columns(sheet)), self.target.labels(sheet.cells(self.target.name))

    def columns(self, sheet: Sheet) -> dict[str, Column]:
        return {name: feature.read(sheet.cells(name)) for name, feature in self.features.items()}

    def encode(self, columns: Mapping[str, Column]) -> NDArray[np.float32]:
        if (rows := len(next(iter(columns.values())).codes)) * self.inputs > MAX_VALUES:
            raise InputError(f"Once encoded, the table would pass {MAX_VALUES:,} values. Choose fewer features.")
        X, start = np.zeros((rows, self.inputs), np.float32), 0
        for name, feature in self._ordered().items():
            feature.fill(columns[name], X[:, start : (start := start + feature.width)])
        return X

    def network(self) -> "nn.Module":
        """The default network for these arrays. With it, the server tells parties apart whose schemas differ."""
        net = network(self.inputs, self.outputs)
        vars(net)["drdv_recipe"] = self.fingerprint
        return net

    def _ordered(self) -> dict[str, Feature]:
        """By name, so that the order of the columns in a file changes nothing."""
        return {name: self.features[name] for name in sorted(self.features, key=folded)}


def with_target(sheet: Sheet, target: str) -> Sheet:
    cells = sheet.cells(target)
    return sheet.without(missing(cells), f"{cells.name!r} is missing")


def _positions(column: Column, names: Sequence[str]) -> NDArray[np.int64]:
    """Each row's position in `names`, or -1."""
    places = {name: position for position, name in enumerate(names)}
    return np.array([*(places.get(name, -1) for name in column.names()), -1])[column.codes]


def _first(cells: Cells, column: Column, values: NDArray[np.bool]) -> str:
    return cells.place(cells.codes[np.argmax(np.append(values, False)[column.codes])])
