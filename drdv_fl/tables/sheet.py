"""One or more files as one table of patients, without empty rows, notes, totals and repeated headers."""

from collections import Counter
from collections.abc import Collection, Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.spelling import find_column, folded, nearest_column
from drdv_fl.tables.formats import read_file
from drdv_fl.tables.header import Header
from drdv_fl.tables.sizes import check_size

TOTALS = frozenset({"total", "totals", "grand total", "sum"})


@dataclass(frozen=True)
class Cells:
    """One column as text, factorised so that each distinct cell is parsed only once.

    Attributes
    ----------
    name : str
        The column's name, as the first file spells it.
    texts : array of str, shape (distinct,)
        Each file's distinct cells, one file after another. A text that is in two files is here twice.
    files : array of int, shape (distinct,)
        The position of the file that each of `texts` came from.
    codes : array of int, shape (rows,)
        Each row's position in `texts`.
    index : MultiIndex, of length rows
        Each row's file, and its number in that file.
    """

    name: str
    texts: NDArray[np.object_]
    files: NDArray[np.intp]
    codes: NDArray[np.intp]
    index: "pd.MultiIndex"

    def describe(self, position: int) -> str:
        """The start of a message that quotes `texts[position]`, and names the first row that holds it."""
        first = int(np.argmax(self.codes == position))
        file, row = self.index[first]
        of_file = f" of {file!r}" if len(self.index.levels[0]) > 1 else ""
        return f"Column {self.name!r} has {self.texts[position]!r:.40} in row {row}{of_file}"


@dataclass(frozen=True)
class Sheet:
    """The rows of several files, one file after another. Files may differ in their columns' order and spelling.

    Attributes
    ----------
    tables : dict of str to DataFrame
        Each file's cells as text, indexed by row number.
    dropped : Counter
        How many rows were dropped for each reason. A reason completes "rows dropped, since ...".
    """

    tables: dict[str, pd.DataFrame]
    dropped: Counter[str]

    @cached_property
    def columns(self) -> list[str]:
        """The names of the columns of any file, each as the first file that has it spells it."""
        spellings: dict[str, str] = {}
        for table in reversed(self.tables.values()):
            spellings.update({folded(name): name for name in table.columns})
        return list(spellings.values())

    @cached_property
    def index(self) -> "pd.MultiIndex":
        """Each row's file, and its number in that file. The files' codes are their positions in `tables`."""
        tables = self.tables.values()
        files = np.arange(len(tables)).repeat([len(table) for table in tables])
        numbers = np.concatenate([table.index.to_numpy() for table in tables]).astype(int)
        # Giving the codes spares pandas from factorising every row. A row's number is its own code.
        levels: Any = [list(self.tables), pd.RangeIndex(numbers.max(initial=0) + 1)]
        codes: Any = [files, numbers]
        return pd.MultiIndex(levels, codes, verify_integrity=False)

    def __len__(self) -> int:
        return sum(map(len, self.tables.values()))

    def cells(self, name: str) -> Cells:
        """The column that a user means by `name`. Raises InputError unless every file has it."""
        name = find_column(name, self.columns)
        texts = []
        codes = []
        offset = 0
        for table in self.tables.values():
            spelling = find_column(name, table.columns)
            file_codes, file_texts = pd.factorize(table[spelling].to_numpy())
            codes.append(file_codes + offset)
            texts.append(file_texts)
            offset += len(file_texts)
        files = np.arange(len(texts)).repeat([len(file_texts) for file_texts in texts])
        return Cells(name, np.concatenate(texts), files, np.concatenate(codes), self.index)

    def lacking(self, names: Collection[str]) -> dict[str, list[str]]:
        """For each file that lacks some of the columns `names`, those columns."""
        present = {file: set(map(folded, table.columns)) for file, table in self.tables.items()}
        absent = {file: [name for name in names if folded(name) not in present[file]] for file in present}
        return {file: own for file, own in absent.items() if own}

    def completed(self, names: Collection[str], *, strict: bool = True) -> "Sheet":
        """A sheet in which every file has the columns `names`, with empty cells where it lacked one.

        If `strict`, raises InputError where a file lacks most of them, or has one under a similar name.
        """
        lacking = self.lacking(names)
        if strict:
            self._check_absences(lacking, names)
        tables = dict(self.tables)
        for file, absent in lacking.items():
            empty = pd.DataFrame("", tables[file].index, absent, dtype=object)
            tables[file] = pd.concat([tables[file], empty], axis=1)
        return Sheet(tables, self.dropped)

    def _check_absences(self, lacking: dict[str, list[str]], names: Collection[str]) -> None:
        files_without = Counter(name for absent in lacking.values() for name in absent)
        in_every_file = {folded(name) for name in names if name not in files_without}
        # Of two spellings, the rarer one is taken to be wrong.
        absences = sorted((files_without[name], file, name) for file, absent in lacking.items() for name in absent)
        for _, file, name in absences:
            spare = [column for column in self.tables[file].columns if folded(column) not in in_every_file]
            if near := nearest_column(name, spare):
                raise InputError(
                    f"In {file!r} there is no column {name!r}. Did you mean {near!r}? Rename that, or add an empty one."
                )
        for file, absent in lacking.items():
            if len(absent) > len(names) / 2:
                raise InputError(f"{file!r} lacks most of the predictors: {absent!r:.400}. Add them, or choose fewer.")

    def without(self, drop: NDArray[np.bool], reason: str) -> "Sheet":
        """A sheet without the rows that the mask `drop`, of shape (rows,), marks. They are counted under `reason`."""
        if not drop.any():
            return self
        tables = {}
        start = 0
        for file, table in self.tables.items():
            tables[file] = table[~drop[start : start + len(table)]]
            start += len(table)
        return Sheet(tables, self.dropped + Counter({reason: int(drop.sum())}))

    def notes(self) -> list[str]:
        """Sentences that tell the user how many rows are used, and why others were dropped."""
        dropped = [f"{count:,} rows dropped, since {reason}." for reason, count in self.dropped.items()]
        return [f"{len(self):,} rows used.", *dropped]


def read_sheet(paths: Sequence[Path], header: Header) -> Sheet:
    """Read the patients' rows of all the files. The limits on a table's size apply to the files together."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file is named twice, so its rows would count twice.")
    tables = {}
    dropped: Counter[str] = Counter()
    rows = 0
    for path in paths:
        table, dropped_here = _patient_rows(read_file(path, header), header.required)
        tables[str(path)] = table
        dropped.update(dropped_here)
        rows += len(table)
        check_size(rows, table.shape[1])
    return Sheet(tables, +dropped)  # the plus leaves out reasons with no rows


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    """A DataFrame as text, so that it is read exactly as a file would be. Its rows are numbered from 1."""
    text = frame.astype(str).astype(object).where(frame.notna(), "")
    table = text.rename(columns=str).set_axis(pd.RangeIndex(1, len(frame) + 1))
    return Sheet({"the DataFrame": table}, Counter())


def _patient_rows(table: pd.DataFrame, required: Sequence[str]) -> tuple[pd.DataFrame, dict[str, int]]:
    """The table without the rows that describe no patient, and how many were dropped for each reason."""
    # A column without a name is a row index or a trailing separator.
    table = table.loc[:, [bool(name) for name in table.columns]]
    party_or_target = find_column(required[0], table.columns)
    target = find_column(required[-1], table.columns)

    # The target's cell picks the few candidates, so that only those rows are read in full.
    unlabelled = table[_is_one_of(table[target], {""})]
    filled_cells = sum(~_is_one_of(unlabelled[name], {""}) for name in table.columns)
    notes = unlabelled.index[filled_cells == 1]

    # A header is repeated where two files were joined.
    header_like = table[_is_one_of(table[target], {folded(target)})]
    is_header = (header_like.map(folded) == list(map(folded, table.columns))).all(axis=1)

    by_reason = {
        "they are empty": unlabelled.index[filled_cells == 0],
        "they hold one cell, such as a note": notes,
        "they repeat the header": header_like.index[is_header],
    }
    for name in dict.fromkeys([table.columns[0], party_or_target]):
        totals = table.index[_is_one_of(table[name], TOTALS)]
        if len(totals) == 1:  # in several rows, "total" is a category
            by_reason["they are totals"] = totals.difference(notes)

    unwanted = [row for rows in by_reason.values() for row in rows]
    counts = {reason: len(rows) for reason, rows in by_reason.items()}
    return (table.drop(index=unwanted) if unwanted else table), counts


def _is_one_of(cells: "pd.Series[str]", words: Container[str]) -> "pd.Series[bool]":
    """Which cells, once folded, are among `words`. Each distinct cell is looked at once."""
    candidates = (text for text in cells.unique() if not text[:1].isdigit())
    return cells.isin([text for text in candidates if folded(text).removesuffix(":") in words])
