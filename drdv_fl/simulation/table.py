"""Reading a delimited table, with every cell kept as text."""

import csv
import difflib
import gzip
import unicodedata
import zlib
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from itertools import islice, product
from pathlib import Path
from typing import TextIO

import pandas as pd

from drdv_fl.errors import InputError

SEPARATORS = ",;\t|"
MAX_CELLS = 100_000_000
MAX_COLUMNS = 2_000
MAX_TITLE_LINES = 50
MAX_LINE_LENGTH = 2**17
CHUNK_CELLS = 2_000_000


def folded(text: str) -> str:
    """`text` without the differences in letter case, spacing and Unicode form that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold().replace("\N{MINUS SIGN}", "-")


def is_one_of(cells: "pd.Series[str]", words: Container[str]) -> "pd.Series[bool]":
    """Which cells, once folded, are among `words`. Each distinct cell is folded once."""
    return cells.isin([text for text in cells.unique() if folded(text) in words])


def find_column(name: str, columns: Iterable[str]) -> str:
    """The column that a user means by `name`."""
    known = {folded(column): column for column in columns}
    if folded(name) in known:
        return known[folded(name)]
    near = difflib.get_close_matches(folded(name), known, n=1)
    hint = f"Did you mean {known[near[0]]!r}?" if near else f"The columns are {list(known.values())!r:.400}."
    raise InputError(f"There is no column {name!r}. {hint}")


def read_table(path: Path, required: Sequence[str]) -> pd.DataFrame:
    """The table in a UTF-8 CSV or TSV file, gzipped or not, indexed by the row number that a spreadsheet shows.

    The header is the first row that names the `required` columns. Anything above it is a title.
    """
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            row, separator, header = _header(file, required)
            table = _body(file, row, separator, header)
    except UnicodeDecodeError:
        raise InputError(f"{str(path)!r} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, EOFError, zlib.error, csv.Error, ValueError) as error:
        raise InputError(f"Cannot read {str(path)!r}. {str(error).strip()}") from error
    # A column without a name is a row index or a trailing separator, and a repeated header joins two files.
    table = table.loc[:, [bool(name) for name in header]]
    key = find_column(required[0], table.columns)
    suspects = table[is_one_of(table[key], {"", folded(key)})].map(folded)
    empty_or_header = (suspects == "").all(axis=1) | (suspects == [folded(name) for name in table.columns]).all(axis=1)
    return table.drop(index=suspects.index[empty_or_header])


def _header(file: TextIO, required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The row number, separator and cells of the first line that names all the `required` columns."""
    wanted = set(map(folded, required))
    lines = islice(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), MAX_TITLE_LINES)
    nearest: list[str] = []
    best = 0, 1  # the required columns and the named columns of the nearest miss
    for (row, line), separator in product(enumerate(lines, start=1), SEPARATORS):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"Line {row} is longer than the limit of {MAX_LINE_LENGTH:,} characters.")
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        names = [" ".join(cell.split()) for cell in cells]
        counts = Counter(folded(name) for name in names if name)
        if wanted <= counts.keys():
            if len(names) > MAX_COLUMNS:
                raise InputError(f"It has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
            if twins := [name for name in names if counts[folded(name)] > 1]:
                raise InputError(f"These columns share a name: {twins!r:.200}. Rename them.")
            return row, separator, names
        if (score := (len(wanted & counts.keys()), counts.total())) > best:
            best, nearest = score, names
    for name in required if nearest else ():
        find_column(name, nearest)
    raise InputError(f"None of its first {MAX_TITLE_LINES} lines is a header with the columns {list(required)}.")


def _body(file: TextIO, header_row: int, separator: str, header: list[str]) -> pd.DataFrame:
    file.seek(0)
    chunks, cells = [], 0
    # The header is read again as data, so that a longer row is an error and never shifts the columns.
    for chunk in pd.read_csv(
        file,
        sep=separator,
        header=None,
        skiprows=header_row - 1,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=CHUNK_CELLS // len(header),
    ):
        chunks.append(chunk)
        if (cells := cells + chunk.size) > MAX_CELLS:
            raise InputError(f"A table may have at most {MAX_CELLS:,} cells.")
    table = pd.concat(chunks).iloc[1:].set_axis(header, axis=1)
    return table.set_axis(table.index + header_row)
