"""A signed note of a ledger's state, so that adding an entry takes no longer as the ledger grows.

It is only a cache. If it is missing, damaged or out of date, every entry is read and checked. `verify` never reads it.
"""

import json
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


class Checkpoint(Signed):
    """A `State` as JSON, and the `_stamp` of the files that it was computed from. A change to `State` is a version."""

    kind: Literal["drdv-fl checkpoint"] = "drdv-fl checkpoint"
    stamp: Hex32
    state: str


def open_book(folder: Path) -> Book:
    """The book of the ledger in `folder`. Only the entries that its checkpoint does not cover are checked again."""
    entries = folder / ENTRIES
    book = Book()
    with suppress(ValueError, OSError):
        checkpoint, _ = Checkpoint.read(folder / CHECKPOINT)
        state = State.model_validate_json(checkpoint.state)
        noted = Book(state, partial(read_entry, entries))
        is_current = checkpoint.version == Checkpoint.model_fields["version"].default
        is_own = checkpoint.signer.signing_key == noted.signer.signing_key
        if is_current and is_own and checkpoint.stamp == _stamp(entries, len(noted)):
            book = noted
    return read_chain(entries, book)


def save_checkpoint(folder: Path, book: Book, key: PrivateKey) -> None:
    """Note the state of `book`. The caller holds the ledger's lock. A failure costs only time."""
    with suppress(InputError, OSError):
        stamp = _stamp(folder / ENTRIES, len(book))
        checkpoint = Checkpoint(signer=key.public().identity(), stamp=stamp, state=book.state.model_dump_json())
        (folder / CHECKPOINT).unlink(missing_ok=True)
        write_new(folder / CHECKPOINT, checkpoint.sign(key))


def _stamp(entries: Path, count: int) -> str:
    """A hash of the sizes and times of the first `count` entries' files, which any change to one of them alters."""
    names = set(map(entry_name, range(1, count + 1)))
    with os.scandir(entries) as files:
        found = {file.name: file.stat() for file in files if file.name in names}
    marks = {name: (file.st_size, file.st_mtime_ns, file.st_ctime_ns) for name, file in found.items()}
    return sha256(json.dumps(marks, sort_keys=True).encode())
