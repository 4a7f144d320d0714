"""A signed note of a ledger's state, so that adding an entry takes no longer as the ledger grows.

It is only a cache. If it is missing, damaged or out of date, every entry is read and checked. `verify` never reads it.
"""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.chain import ENTRIES, entry_name, read_chain, read_entry
from drdv_fl.ledger.signed import Signed, sha256
from drdv_fl.ledger.state import State
from drdv_fl.storage.documents import Hex32
from drdv_fl.storage.files import write_new

CHECKPOINT = "checkpoint.json"

Marks = dict[str, str]  # the `mark_of` each entry's file, by its name


class Checkpoint(Signed):
    """A `State` as JSON, and the `_stamp` of the files that it was computed from. A change to `State` is a version."""

    kind: Literal["drdv-fl checkpoint"] = "drdv-fl checkpoint"
    stamp: Hex32
    state: str


def file_marks(entries: Path) -> Marks:
    """The marks of the files in a folder of entries."""
    if not entries.is_dir():
        return {}
    with os.scandir(entries) as files:
        return {file.name: mark_of(file.stat()) for file in files if not file.name.startswith(".")}


def mark_of(file: os.stat_result) -> str:
    """A file's size and times, which any change to it alters."""
    return f"{file.st_size} {file.st_mtime_ns} {file.st_ctime_ns}"


def open_book(folder: Path, marks: Marks) -> Book:
    """The book of the ledger in `folder`, whose entries have these `marks`.

    Only the entries that its checkpoint does not cover are checked again.
    """
    entries = folder / ENTRIES
    book = Book()
    with suppress(ValueError):
        checkpoint, _ = Checkpoint.read(folder / CHECKPOINT)
        noted = Book(State.model_validate_json(checkpoint.state), partial(read_entry, entries))
        is_current = checkpoint.version == Checkpoint.model_fields["version"].default
        is_own = checkpoint.signer.signing_key == noted.signer.signing_key
        if is_current and is_own and checkpoint.stamp == _stamp(marks, len(noted)):
            book = noted
    return read_chain(entries, book)


def save_checkpoint(folder: Path, book: Book, marks: Marks, key: PrivateKey) -> None:
    """Note the state of `book`. `marks` are from before its entries were checked. A failure costs only time."""
    with suppress(InputError, OSError):
        state = book.state.model_dump_json()
        checkpoint = Checkpoint(signer=key.public().identity(), stamp=_stamp(marks, len(book)), state=state)
        (folder / CHECKPOINT).unlink(missing_ok=True)
        write_new(folder / CHECKPOINT, checkpoint.sign(key))


def _stamp(marks: Marks, count: int) -> str:
    """A hash of the marks of the first `count` entries."""
    return sha256(",".join(marks.get(entry_name(number), "") for number in range(1, count + 1)).encode())
