"""A folder of entries, one file each, named by number."""

import re
from pathlib import Path

from drdv_fl.definitions.errors import InputError, VerificationError
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.entries import Entry


def entry_name(number: int) -> str:
    return f"{number:06}.json"


def summary_path(folder: Path, digest: str) -> Path:
    return folder / f"{digest}.summary"


def read_chain(folder: Path) -> Book:
    """Check every entry's signature, link and amounts. VerificationError names the first that fails."""
    numbers = [int(path.stem) for path in folder.glob("*.json") if re.fullmatch(r"[0-9]{6}", path.stem)]
    book = Book()
    for number in range(1, max(numbers, default=0) + 1):
        try:
            book.add(*Entry.read(folder / entry_name(number)))
        except InputError as error:
            raise VerificationError(f"Ledger entry {number} in {str(folder)!r} fails: {error}") from None
    return book
