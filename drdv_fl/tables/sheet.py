"""One or more files as one table of patients, without the rows that are none."""

import os
import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.spelling import find_column, folded
from drdv_fl.tables.formats import Header, check_size, read_file

TOTALS = frozenset({"total", "totals", "grand total", "sum"})


@dataclass(frozen=True)
class Cells:
    """One column as text: each file's distinct cells, and each row's position among them."""

    name: str
    texts: NDArray[np.object_]
    files: NDArray[np.intp]  # the file of each of the texts
    codes: NDArray[np.intp]
    index: "pd.MultiIndex"  # each row's file and number

    def place(self, text: int) -> str:
        """Where one of the texts first stands, for a message."""
        file, row = self.index[int(np.argmax(self.codes == text))]
        of_file = f" of {file!r}" if len(self.index.levels[0]) > 1 else ""
        return f"Column {self.name!r} has {self.texts[text]!r:.40} in row {row}{of_file}"


@dataclass(frozen=True)
class Sheet:
    """Each file's table of text, and how many rows were dropped for each reason."""

    tables: dict[str, pd.DataFrame]
    dropped: Counter[str]

    @cached_property
    def columns(self) -> list[str]:
        """Those of any file, in their first spelling."""
        return list({folded(x): x for table in reversed(self.tables.values()) for x in table.columns}.values())

    @cached_property
    def index(self) -> "pd.MultiIndex":
        rows = [table.index.to_numpy() for table in self.tables.values()]
        files, numbers = np.arange(len(rows)).repeat(list(map(len, rows))), np.concatenate(rows).astype(int)
        parts: Any = [list(self.tables), pd.RangeIndex(numbers.max(initial=0) + 1)], [files, numbers]
        return pd.MultiIndex(parts[0], parts[1], verify_integrity=False)

    def __len__(self) -> int:
        return sum(map(len, self.tables.values()))

    def cells(self, name: str) -> Cells:
        name, codes, texts = find_column(name, self.columns), [], list[NDArray[np.object_]]()
        for file, table in self.tables.items():
            try:
                own, distinct = pd.factorize(table[find_column(name, table.columns)].to_numpy())
            except InputError as error:
                raise InputError(f"In {file!r}: {error} Add it there, or --exclude it.") from None
            codes.append(own + sum(map(len, texts)))
            texts.append(distinct)
        files = np.arange(len(texts)).repeat(list(map(len, texts)))
        return Cells(name, np.concatenate(texts), files, np.concatenate(codes), self.index)

    def without(self, rows: NDArray[np.bool], reason: str) -> "Sheet":
        if not rows.any():
            return self
        parts = np.split(rows, np.cumsum([len(table) for table in self.tables.values()])[:-1])
        tables = {file: table[~part] for (file, table), part in zip(self.tables.items(), parts, strict=True)}
        return Sheet(tables, self.dropped + Counter({reason: int(rows.sum())}))

    def notes(self) -> list[str]:
        return [f"{len(self):,} rows used.", *(f"{n:,} rows dropped, since {why}." for why, n in self.dropped.items())]


def read_sheet(paths: Sequence[Path], header: Header) -> Sheet:
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("A file is named twice, so its rows would count twice.")
    tables, dropped = {}, Counter[str]()
    for path in paths:
        tables[str(path)] = _patients(read_file(path, header), header.required, dropped)
        check_size(sum(map(len, tables.values())), tables[str(path)].shape[1])
    return Sheet(tables, +dropped)


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    table = frame.astype(str).astype(object).where(frame.notna(), "").rename(columns=str)
    return Sheet({"the DataFrame": table.set_axis(pd.RangeIndex(1, len(table) + 1))}, Counter())


def _patients(table: pd.DataFrame, required: Sequence[str], dropped: Counter[str]) -> pd.DataFrame:
    # A column without a name is a row index or a trailing separator, and a repeated header joins two files.
    table = table.loc[:, [bool(name) for name in table.columns]]
    key, target = (find_column(required[place], table.columns) for place in (0, -1))
    blank, named = (table[_is_one_of(table[target], {word})] for word in ("", folded(target)))
    filled = sum(~_is_one_of(blank[name], {""}) for name in table.columns)
    reasons = {
        "they are empty": blank.index[filled == 0],
        "they hold one cell, such as a note": blank.index[filled == 1],
        "they repeat the header": named.index[(named.map(folded) == list(map(folded, table.columns))).all(axis=1)],
    }
    for name in {table.columns[0], key}:
        if len(totals := table.index[_is_one_of(table[name], TOTALS)]) == 1:
            reasons["they are totals"] = totals.difference(blank.index[filled == 1])
    dropped.update({reason: len(rows) for reason, rows in reasons.items()})
    gone = [row for rows in reasons.values() for row in rows]
    return table.drop(index=gone) if gone else table


def _is_one_of(cells: "pd.Series[str]", words: Container[str]) -> "pd.Series[bool]":
    """Which cells, once folded, are among `words`. Each distinct cell is looked at once."""
    candidates = (text for text in cells.unique() if not text[:1].isdigit())
    return cells.isin([text for text in candidates if folded(text).removesuffix(":") in words])


def file_parties(files: Sequence[str]) -> list[str]:
    """A name for each file: the part of its path in which it differs from the others."""
    stems = [re.sub(r"(?i)(\.(csv|tsv|txt|data|gz|parquet|pq|xlsx|xlsm))+$", "", file) for file in files]
    # A prefix with a number after it, as in "site_1", stays.
    start = re.sub(r"[^./\\]*$", "", os.path.commonprefix(stems))  # noqa: RUF071
    end = re.sub(r"^[^./\\]*", "", os.path.commonprefix([stem[::-1] for stem in stems])[::-1])  # noqa: RUF071
    names = [stem.removeprefix(start).removesuffix(end) for stem in stems]
    if len(set(map(folded, names))) < len(names) or not all(names):
        raise InputError(f"Each file is a hospital, so their names must differ by more than a suffix: {files!r:.200}.")
    return names
