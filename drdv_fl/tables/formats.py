"""Reading one file as a table of text cells, indexed by the row number that a spreadsheet shows."""

import csv
import gzip
import io
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO, TypeVar
from xml.etree.ElementTree import ParseError

import pandas as pd

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.spelling import find_column, folded

SEPARATORS = ",;\t|"
MAX_BYTES = 2**31  # once unpacked
MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000
MAX_COLUMNS = 2_000
MAX_TITLE_LINES = 50
MAX_LINE_LENGTH = 2**17
CHUNK_CELLS = 2_000_000

Place = TypeVar("Place")


@dataclass(frozen=True)
class Header:
    """The first row that names the `required` columns is the header, and anything above it is a title.

    A file without a header has its columns' `names` given instead.
    """

    required: Sequence[str]
    names: Sequence[str] = ()

    def find(self, rows: Iterable[tuple[Place, Sequence[str]]]) -> tuple[Place, list[str]]:
        """Where the header is, or else the first row of data, and the names."""
        wanted, nearest, best = set(map(folded, self.required)), list[str](), (0, 1)
        for place, cells in rows:
            names = [" ".join(cell.split()) for cell in cells]
            if self.names and (len(names) != len(self.names) or not any(names)):
                continue
            names = list(self.names or names)
            counts = Counter(folded(name) for name in names if name)
            if wanted <= counts.keys():
                check_size(0, len(names))
                if twins := [name for name in names if counts[folded(name)] > 1]:
                    raise InputError(f"These columns share a name: {twins!r:.200}. Rename them.")
                return place, names
            if (score := (len(wanted & counts.keys()), counts.total())) > best:
                best, nearest = score, names
        if nearest and not best[0] and sum(name[:1].isdigit() for name in nearest) > len(nearest) / 2:
            raise InputError("It seems to have no header. Add one, or name its columns with --columns A,B,...")
        for name in self.required if nearest else ():
            find_column(name, nearest)
        lacking = (
            f"has {len(self.names)} cells" if self.names else f"is a header with the columns {list(self.required)}"
        )
        raise InputError(f"None of its first {MAX_TITLE_LINES} lines {lacking}.")


def check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(f"A table may have at most {MAX_ROWS:,} rows, and at most {MAX_CELLS:,} cells.")


def read_file(path: Path, header: Header) -> pd.DataFrame:
    """Parquet and xlsx go by the file's suffix. Any other file is UTF-8 text, gzipped if its name says so."""
    suffix = path.suffix.lower()
    try:
        _check_bytes(path.stat().st_size)
        if suffix in (".xls", ".ods", ".numbers", ".zip"):
            raise InputError("Save it as .xlsx, or as CSV.")
        if suffix in (".parquet", ".pq"):
            return _parquet(path, header)
        if suffix in (".xlsx", ".xlsm"):
            return _workbook(path, header)
        with (_Unzipped if suffix == ".gz" else open)(path, "rb") as file:
            return _delimited(io.TextIOWrapper(file, encoding="utf-8-sig"), header)
    except UnicodeDecodeError:
        raise InputError(f"{str(path)!r} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, EOFError, zlib.error, csv.Error, zipfile.BadZipFile, ParseError, KeyError, ValueError) as error:
        raise InputError(f"Cannot read {str(path)!r}. {str(error).strip()}") from error


def _check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise InputError(f"A table may take at most {MAX_BYTES:,} bytes, once unpacked.")


class _Unzipped(gzip.GzipFile):
    def read1(self, size: int = -1) -> bytes:
        _check_bytes(self.tell())
        return super().read1(size)

    def read(self, size: int | None = -1) -> bytes:
        _check_bytes(self.tell())
        return super().read(size)


def _delimited(file: TextIO, header: Header) -> pd.DataFrame:
    def first_lines() -> Iterator[tuple[tuple[int, str], list[str]]]:
        for row, line in enumerate(islice(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), MAX_TITLE_LINES), start=1):
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(f"Line {row} is longer than the limit of {MAX_LINE_LENGTH:,} characters.")
            yield from (((row, x), next(csv.reader([line], delimiter=x, skipinitialspace=True))) for x in SEPARATORS)

    (row, separator), names = header.find(first_lines())
    file.seek(0)
    chunks, rows = [], 0
    # The header is read again as data, so that a longer row is an error and never shifts the columns.
    for chunk in pd.read_csv(
        file,
        sep=separator,
        header=None,
        skiprows=row - 1,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=CHUNK_CELLS // len(names),
    ):
        chunks.append(chunk)
        check_size((rows := rows + len(chunk)) - 1, len(names))
    table = pd.concat(chunks).set_axis(names, axis=1)
    return table.set_axis(table.index + row).iloc[0 if header.names else 1 :]


def _parquet(path: Path, header: Header) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        stored, about = file.schema_arrow.names, file.metadata
        check_size(about.num_rows, len(stored))
        _check_bytes(sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups)))
        _, names = header.find([(0, ["" if name.startswith("__index_level_") else name for name in stored])])
        columns = []
        for name in stored:
            try:
                cells = file.read([name]).column(0).cast(pa.large_string()).fill_null("")
            except pa.ArrowNotImplementedError:
                raise InputError(f"Column {name!r} holds lists or records, and a cell must hold one value.") from None
            coded = cells.combine_chunks().dictionary_encode()
            columns.append(coded.dictionary.to_numpy(zero_copy_only=False)[coded.indices.to_numpy()])
    table = pd.DataFrame(dict(enumerate(columns)), dtype=object).set_axis(names, axis=1)
    return table.set_axis(table.index + 1)


def _workbook(path: Path, header: Header) -> pd.DataFrame:
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        _check_bytes(sum(member.file_size for member in archive.infolist()))
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        found, causes = {}, []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # a sheet may claim any size
            rows = enumerate(([_text(cell) for cell in row] for row in sheet.iter_rows()), start=1)
            try:
                first, names = header.find((row, row[1]) for row in islice(rows, MAX_TITLE_LINES))
                found[sheet.title] = chain([first] * bool(header.names), rows), names
            except InputError as error:
                causes.append(str(error))
        if len(found) != 1:
            several = f"The sheets {list(found)} all hold such a table. Save each as a file of its own."
            raise InputError(several if found else " ".join(dict.fromkeys(causes)))
        (body, names), kept = next(iter(found.values())), dict[int, list[str]]()
        for number, cells in body:
            check_size(len(kept), max(len(cells), len(names)))
            kept[number] = (cells + [""] * len(names))[: len(names)]
    return pd.DataFrame(list(kept.values()), list(kept), names, dtype=object)


def _text(cell: Any) -> str:
    """A number that is shown with zeros in front, such as a site's code, keeps them."""
    if isinstance(cell.value, int) and not cell.number_format.strip("0"):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
