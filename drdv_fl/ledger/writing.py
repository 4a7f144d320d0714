"""Adding entries to a ledger's folder, one writer at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.chain import ENTRIES, entry_name
from drdv_fl.ledger.checkpoint import Marks, file_marks, mark_of, open_book, save_checkpoint
from drdv_fl.ledger.custody import keep_key, key_file, load_key
from drdv_fl.ledger.entries import Entry, Event
from drdv_fl.ledger.witnesses import Witnesses
from drdv_fl.storage.files import PathLike, writable_folder, write_new

LOCK = ".lock"


@dataclass(frozen=True)
class Writer:
    """A ledger that is ready for its next entries: it is whole, and its key is at hand."""

    folder: Path
    book: Book
    marks: Marks
    key: PrivateKey
    key_file: Path
    witnesses: Witnesses

    @classmethod
    def of(cls, folder: Path, key: Path | None, roster: Roster | None, approvers: Sequence[PathLike] = ()) -> "Writer":
        """Check all that must hold before an entry is added. The parameters are those of `writing`."""
        marks = file_marks(folder / ENTRIES)
        book = open_book(folder, marks)
        in_force = book.roster_after(roster)
        path = key_file(folder, key, book, in_force)
        witnesses = Witnesses(book, [path, *approvers], roster)
        witnesses.check_ledger(folder)
        witnesses.check_writable()
        own_key = load_key(path, book.signing_key(in_force), is_named=key is not None)
        return cls(folder, book, marks, own_key, path, witnesses)

    def append(self, event: Event) -> int:
        """Write `event` as the next entry, and return its number. Raises InputError if it may not come next."""
        number = len(self.book) + 1
        time = datetime.now(UTC).isoformat(timespec="seconds")
        signer = self.key.public().identity()
        entry = Entry(signer=signer, number=number, previous=self.book.head, time=time, event=event)
        data, digest = entry.sign_and_hash(self.key)
        self.book.add(entry, digest)
        keep_key(self.key, self.key_file)
        (self.folder / ENTRIES).mkdir(exist_ok=True)
        path = self.folder / ENTRIES / entry_name(number)
        try:
            write_new(path, data)
        except FileExistsError:
            # The lock rules this out, but for a file system whose locks do not reach other machines.
            raise InputError(f"Another program has just written entry {number}. Try again.") from None
        self.witnesses.follow(self.folder / ENTRIES)
        self.marks[path.name] = mark_of(path.stat())
        save_checkpoint(self.folder, self.book, self.marks, self.key)
        return number


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make sure that the ledger's folder takes files, and keep other writers out until the block ends.

    The system frees the lock of a writer that dies.
    """
    writable_folder(folder, 0o700)
    if (folder / ENTRIES).exists():
        writable_folder(folder / ENTRIES)
    with FileLock(folder / LOCK):
        yield


@contextmanager
def writing(
    folder: Path, key: Path | None, roster: Roster | None = None, approvers: Sequence[PathLike] = ()
) -> Iterator[Writer]:
    """Lock the ledger in `folder`, and give its writer.

    Parameters
    ----------
    key : Path or None
        The file of its key, if the user named one.
    roster : Roster or None
        The roster that the next entry brings.
    approvers : paths
        The private keys of those who sign an approval here and now.
    """
    if not folder.exists():
        try:
            Writer.of(folder, key, roster)  # so that a refusal leaves no folder behind
        except InputError:
            if not folder.exists():  # or else another writer began the ledger meanwhile
                raise
    with locked(folder):
        yield Writer.of(folder, key, roster, approvers)
