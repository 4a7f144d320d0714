"""A schema: how a table becomes arrays, fixed beforehand so that every party can apply it to its own rows alone."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.spelling import find_column, folded
from drdv_fl.storage.documents import Document
from drdv_fl.storage.files import PathLike
from drdv_fl.tables.arrays import TableArrays
from drdv_fl.tables.cells import Column, drop_missing
from drdv_fl.tables.encodings import Categories, EditedRecord, Encoding, Number, Target
from drdv_fl.tables.header import Header
from drdv_fl.tables.models import network
from drdv_fl.tables.patient_ids import patient_ids
from drdv_fl.tables.sheet import Sheet, frame_sheet, read_sheet
from drdv_fl.tables.sizes import MAX_COLUMNS

if TYPE_CHECKING:
    from torch import nn

log = logging.getLogger("drdv_fl")

MAX_VALUES = 500_000_000  # entries of X, which take 2 GB


def _parse_encoding(given: Any) -> Any:
    """Choose the encoding by its keys, so that an error speaks only of the one that was meant."""
    if not isinstance(given, Mapping):
        return given
    if "categories" in map(folded, given):
        return Categories.parse(given)
    return Number.parse(given)


class Schema(EditedRecord, Document):
    """The columns to read from a table, and how each becomes numbers.

    `drdv-fl schema` drafts one, and `Schema.load(path)` opens it. Classes and categories are numbered in sorted order,
    so that the order in which a member lists them changes nothing. In a file of version 1 they are numbered as listed.

    Attributes
    ----------
    target : Target
        The column to predict, and its classes if it has any.
    features : dict of str to Number or Categories
        The predictors by their columns' names, each with its encoding.
    patient : str or None
        The column of patient ids. Without it, a column with a name such as "patient_id" is taken for that.
    """

    kind: Literal["drdv-fl schema"] = "drdv-fl schema"
    version: Literal[1, 2, 3] = 3
    patient: str | None = None  # from version 3
    target: Target
    features: dict[str, Annotated[Encoding, BeforeValidator(_parse_encoding)]] = Field(
        min_length=1, max_length=MAX_COLUMNS
    )

    @field_validator("target")
    @classmethod
    def _sort_classes(cls, target: Target, info: ValidationInfo) -> Target:
        return target if info.data.get("version") == 1 else target.in_sorted_order()

    @field_validator("features")
    @classmethod
    def _sort_categories(cls, features: dict[str, Encoding], info: ValidationInfo) -> dict[str, Encoding]:
        if info.data.get("version") == 1:
            return features
        return {name: x.in_sorted_order() if isinstance(x, Categories) else x for name, x in features.items()}

    @model_validator(mode="after")
    def _has_distinct_columns(self) -> Self:
        names = [*self.target.columns, *self.features, *filter(None, [self.patient])]
        if len(set(map(folded, names))) < len(names):
            raise ValueError("the target, the features and the patient ids must all be different columns")
        return self

    @property
    def inputs(self) -> int:
        """The number of columns of X."""
        return sum(encoding.width for encoding in self.features.values())

    @property
    def outputs(self) -> int:
        """The number of classes, or 1 for regression and survival."""
        return self.target.outputs or 1

    @property
    def fingerprint(self) -> str:
        """The content's SHA-256 in hexadecimal, which the file's layout and spelling do not change."""
        encodings = self._sorted_encodings()
        time = self.target.time
        target = self.target.model_copy(update={"name": folded(self.target.name), "time": time and folded(time)})
        names = [folded(name) for name in encodings]
        parts = [part.model_dump_json(exclude_none=True) for part in (target, *encodings.values())]
        return hashlib.sha256(repr(names + parts).encode()).hexdigest()

    def read(
        self, table: PathLike | pd.DataFrame, columns: Sequence[str] = (), *, patient: str | None = None
    ) -> TableArrays:
        """Turn a party's table into arrays. Rows without a target are dropped, and the logger "drdv_fl" says how many.

        Parameters
        ----------
        table : path or DataFrame
            A CSV, TSV, gzipped, Parquet or xlsx file, or a table in memory. Columns not in the schema are ignored.
        columns : sequence of str
            The names of all the columns, for a file without a header.
        patient : str or None
            The column of patient ids, if this table has another name for it than the schema.

        Returns
        -------
        A pair, which also carries the patient ids. A valuation must get it whole, and not X and y taken out of it.

        X : float32 array, shape (rows, inputs)
            The encoded predictors, in the order of their names.
        y : array, shape (rows,)
            Integers from 0 for classes, or floats for regression. For survival it is (rows, 2): the time, and the
            event as 0 or 1.

        Raises
        ------
        InputError
            If the target or most predictors are absent, or a cell does not fit the schema. The message names it.
        """
        if isinstance(table, pd.DataFrame):
            sheet = frame_sheet(table)
        else:
            sheet = read_sheet([Path(table)], Header(self.target.columns, columns))
        sheet = reduce(drop_missing, self.target.columns, sheet)
        log.info("%s", " ".join(sheet.notes()))
        X = self.encode(self.columns(sheet))
        arrays = TableArrays((X, self.target.labels(sheet)))
        arrays.task = "survival" if self.target.time else None
        named = find_column(patient, sheet.columns) if patient else self.patient
        ids = patient_ids(sheet, named, used=[*self.target.columns, *self.features])
        arrays.patients = ids.numbers if ids else None
        arrays.names = [part for name, x in self._sorted_encodings().items() for part in x.names(folded(name))]
        wanted = [*self.features, named] if named and not ids else list(self.features)
        for file, names in sheet.lacking(wanted).items():
            log.warning("%r lacks the columns %r, which count as missing.", file, names)
            arrays.lacking = names
        return arrays

    def columns(self, sheet: Sheet) -> dict[str, Column]:
        """Parse each predictor's cells, and check them against its encoding. An InputError lists all the problems."""
        sheet = sheet.completed(self.features)
        columns = {}
        problems = []
        for name, encoding in self.features.items():
            try:
                columns[name] = encoding.read(sheet.cells(name))
            except InputError as error:
                problems.append(str(error))
        if problems:
            raise InputError("\n".join(problems))
        return columns

    def encode(self, columns: Mapping[str, Column]) -> NDArray[np.float32]:
        """X, of shape (rows, inputs), from the parsed column of each predictor."""
        rows = len(next(iter(columns.values())).codes)
        if rows * self.inputs > MAX_VALUES:
            raise InputError(f"Once encoded, the table would pass {MAX_VALUES:,} values. Choose fewer predictors.")
        X = np.zeros((rows, self.inputs), np.float32)
        start = 0
        for name, encoding in self._sorted_encodings().items():
            end = start + encoding.width
            encoding.fill(columns[name], X[:, start:end])
            start = end
        return X

    def network(self) -> "nn.Module":
        """A new default network, from (rows, inputs) to (rows, outputs).

        It carries the schema's fingerprint, so the server flags a party whose schema differs as `mismatch`.
        """
        net = network(self.inputs, self.outputs)
        net.drdv_recipe = self.fingerprint  # type: ignore[assignment]  # torch annotates only tensors and modules
        return net

    def _sorted_encodings(self) -> dict[str, Encoding]:
        """By name, so that the order of the columns in a file changes nothing."""
        return {name: self.features[name] for name in sorted(self.features, key=folded)}
