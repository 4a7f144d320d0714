"""A folder of entries, one file each, named by number."""

import re
from pathlib import Path

from drdv_fl.definitions.errors import InputError, VerificationError
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.entries import Entry


def entry_name(number: int) -> str:
    """The file name of an entry, such as "000001.json"."""
    return f"{number:06}.json"


def summary_path(folder: Path, digest: str) -> Path:
    """Where the signed reply whose SHA-256 is `digest` lies in a folder of summaries."""
    return folder / f"{digest}.summary"


def read_chain(folder: Path) -> Book:
    """The book of the entries in `folder`. It is empty if there are none.

    Every entry's signature, link and amounts are checked. VerificationError names the first that fails.
    """
    numbers = [int(path.stem) for path in folder.glob("*.json") if re.fullmatch(r"[0-9]{6}", path.stem)]
    book = Book()
    for number in range(1, max(numbers, default=0) + 1):
        try:
            entry, digest = Entry.read(folder / entry_name(number))
            book.add(entry, digest)
        except InputError as error:
            raise VerificationError(f"Ledger entry {number} in {str(folder)!r} fails: {error}") from None
    return book
