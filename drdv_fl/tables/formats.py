"""Reading one file as a table of text cells, indexed by the row number that a spreadsheet shows."""

import csv
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO
from xml.etree.ElementTree import ParseError

import pandas as pd

from drdv_fl.definitions.errors import InputError
from drdv_fl.tables.header import MAX_TITLE_LINES, Header
from drdv_fl.tables.sizes import check_bytes, check_size

SEPARATORS = ",;\t|"
MAX_LINE_LENGTH = 2**17
CHUNK_CELLS = 2_000_000  # how much text is parsed between two checks of the size

NumberedRows = Iterator[tuple[int, list[str]]]


def read_file(path: Path, header: Header) -> pd.DataFrame:
    """Read the rows below a file's header as text.

    Parquet and xlsx go by the file's suffix. Any other file is UTF-8 text, gzipped if its name says so.

    Returns
    -------
    DataFrame
        Every cell is a str, and an empty one is "". The index holds each row's number in the file, counted from 1.

    Raises
    ------
    InputError
        If the file is damaged or too large, or has no such header.
    """
    suffix = path.suffix.lower()
    try:
        check_bytes(path.stat().st_size)
        if suffix in (".xls", ".ods", ".numbers", ".zip"):
            raise InputError("Save it as .xlsx, or as CSV.")
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path, header)
        if suffix in (".xlsx", ".xlsm"):
            return _read_workbook(path, header)
        opener = _BoundedGzipFile if suffix == ".gz" else open
        with opener(path, "rb") as file:
            return _read_delimited(io.TextIOWrapper(file, encoding="utf-8-sig"), header)
    except UnicodeDecodeError:
        raise InputError(f"{str(path)!r} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, EOFError, zlib.error, csv.Error, zipfile.BadZipFile, ParseError, KeyError, ValueError) as error:
        raise InputError(f"Cannot read {str(path)!r}. {str(error).strip()}") from error


class _BoundedGzipFile(gzip.GzipFile):
    """Stops at the limit on unpacked bytes. The size that an archive states cannot be trusted."""

    def read1(self, size: int = -1) -> bytes:
        check_bytes(self.tell())
        return super().read1(size)

    def read(self, size: int | None = -1) -> bytes:
        check_bytes(self.tell())
        return super().read(size)


def _read_delimited(file: TextIO, header: Header) -> pd.DataFrame:
    (first_row, separator), names = header.find(_header_candidates(file))
    file.seek(0)
    # The header is read again as data, so that a longer row is an error and never shifts the columns.
    reader = pd.read_csv(
        file,
        sep=separator,
        header=None,
        skiprows=first_row - 1,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        chunksize=CHUNK_CELLS // len(names),
    )
    chunks = []
    lines = 0
    for chunk in reader:
        chunks.append(chunk)
        lines += len(chunk)
        check_size(lines - 1, len(names))
    table = pd.concat(chunks).set_axis(names, axis=1)
    table.index += first_row
    return table if header.names else table.iloc[1:]


def _header_candidates(file: TextIO) -> Iterator[tuple[tuple[int, str], list[str]]]:
    """Each of the first lines, split by each separator in turn, as `((row number, separator), cells)`.

    The separator is the one that reveals the required columns. `csv.Sniffer` would be misled by titles and by decimal
    commas.
    """
    for row in range(1, MAX_TITLE_LINES + 1):
        line = file.readline(MAX_LINE_LENGTH)
        if not line:
            return
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(f"Line {row} is longer than the limit of {MAX_LINE_LENGTH:,} characters.")
        for separator in SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            yield (row, separator), cells


def _read_parquet(path: Path, header: Header) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        stored_names = file.schema_arrow.names
        metadata = file.metadata
        check_size(metadata.num_rows, len(stored_names))
        check_bytes(sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)))
        # pandas stores an unnamed index under such a name.
        header_row = ["" if name.startswith("__index_level_") else name for name in stored_names]
        _, names = header.find([(0, header_row)])
        columns = []
        for name in stored_names:
            try:
                cells = file.read([name]).column(0).cast(pa.large_string()).fill_null("")
            except pa.ArrowNotImplementedError:
                raise InputError(f"Column {name!r} holds lists or records, and a cell must hold one value.") from None
            # Equal cells share one Python string.
            encoded = cells.combine_chunks().dictionary_encode()
            distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
            columns.append(distinct[encoded.indices.to_numpy()])
    table = pd.DataFrame(dict(enumerate(columns)), dtype=object).set_axis(names, axis=1)
    table.index += 1
    return table


def _read_workbook(path: Path, header: Header) -> pd.DataFrame:
    # `pandas.read_excel` would read a whole sheet before its size could be checked, and drops the cells' formats.
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
    rows: dict[int, list[str]] = {}
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        names, body = _find_worksheet(book, header)
        padding = [""] * len(names)
        for number, cells in body:
            check_size(len(rows), max(len(cells), len(names)))
            rows[number] = (cells + padding)[: len(names)]
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=object)


def _find_worksheet(book: Any, header: Header) -> tuple[list[str], NumberedRows]:
    """The column names and the rows of data of the only worksheet that has the header."""
    found: dict[str, tuple[list[str], NumberedRows]] = {}
    problems = []
    for worksheet in book.worksheets:
        rows = _worksheet_rows(worksheet)
        candidates = (((number, cells), cells) for number, cells in islice(rows, MAX_TITLE_LINES))
        try:
            first_row, names = header.find(candidates)
        except InputError as error:
            problems.append(str(error))
            continue
        body = chain([first_row], rows) if header.names else rows
        found[worksheet.title] = (names, body)
    if not found:
        raise InputError(" ".join(dict.fromkeys(problems)))
    if len(found) > 1:
        raise InputError(f"The sheets {list(found)} all hold such a table. Save each as a file of its own.")
    return next(iter(found.values()))


def _worksheet_rows(worksheet: Any) -> NumberedRows:
    worksheet.reset_dimensions()  # a sheet may claim any size
    for number, row in enumerate(worksheet.iter_rows(), start=1):
        yield number, [_cell_text(cell) for cell in row]


def _cell_text(cell: Any) -> str:
    """A number that is shown with zeros in front, such as a site's code, keeps them."""
    if isinstance(cell.value, int) and not cell.number_format.strip("0"):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value)
