"""A folder of entries, one file each, named by number."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from drdv_fl.definitions.errors import InputError, VerificationError
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.entries import Entry

# The names in a ledger's folder.
ENTRIES = "entries"
SUMMARIES = "summaries"

COPY = "ledger"  # the folder of entries in an output folder

_ENTRY_NAME = re.compile(r"[0-9]{6}\.json")


def entry_name(number: int) -> str:
    """The file name of an entry, such as "000001.json"."""
    return f"{number:06}.json"


def summary_path(folder: Path, digest: str) -> Path:
    """Where the signed reply whose SHA-256 is `digest` lies in a folder of summaries."""
    return folder / f"{digest}.summary"


def last_number(folder: Path) -> int:
    """The highest number of an entry in `folder`, or 0."""
    if not folder.is_dir():
        return 0
    with os.scandir(folder) as files:  # every write lists the entries, and `glob` takes several times as long
        names = [file.name for file in files]
    return int(max(filter(_ENTRY_NAME.fullmatch, names), default="0")[:6])


def read_chain(folder: Path, book: Book | None = None) -> Book:
    """The book of the entries in `folder`, which is empty if there are none. A `book` of the first ones is extended.

    Every entry's signature, link and amounts are checked. VerificationError names the first that fails.
    """
    book = Book() if book is None else book
    for number in range(len(book) + 1, last_number(folder) + 1):
        with _naming(folder, number):
            book.add(*Entry.read(folder / entry_name(number)))
    return book


def read_entry(folder: Path, number: int, digest: str) -> Entry:
    """An entry that was checked before. Raises VerificationError unless it still has the hash `digest`."""
    with _naming(folder, number):
        entry, found = Entry.read(folder / entry_name(number))
        if found != digest:
            raise InputError("it was replaced")
    return entry


def entry_hash(folder: Path, number: int) -> str:
    """The hash of one entry. Raises VerificationError unless its signature holds."""
    with _naming(folder, number):
        return Entry.read(folder / entry_name(number))[1]


@contextmanager
def _naming(folder: Path, number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise VerificationError(f"Ledger entry {number} in {str(folder)!r} fails: {error}") from None
