"""The limits on a table's size, which keep a huge file or a small archive of one from exhausting the memory."""

from drdv_fl.definitions.errors import InputError

MAX_BYTES = 2**31  # once unpacked
MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000
MAX_COLUMNS = 2_000


def check_size(rows: int, columns: int) -> None:
    """Raise InputError if a table of this shape has too many rows, columns or cells."""
    if columns > MAX_COLUMNS:
        raise InputError(f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(f"A table may have at most {MAX_ROWS:,} rows, and at most {MAX_CELLS:,} cells.")


def check_bytes(count: int) -> None:
    """Raise InputError if a table takes too many bytes."""
    if count > MAX_BYTES:
        raise InputError(f"A table may take at most {MAX_BYTES:,} bytes, once unpacked.")
