"""Copies of a consortium's entries outside its ledger, by which a lost entry or a second ledger is noticed.

A ledger cannot show by itself that its end is missing. So whoever signs keeps a copy of each entry beside the key, and
in the user's state folder. A backup that is put back, or a path that is mistyped, leaves those as they were.
"""

import shlex
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from drdv_fl.definitions.errors import InputError, VerificationError
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.chain import COPY, ENTRIES, entry_hash, entry_name, last_number, read_chain
from drdv_fl.storage.files import PathLike, writable_folder, write_new


class Witnesses:
    """The folders that hold such copies for one ledger. A ledger of rehearsals has none.

    Parameters
    ----------
    book : Book
        The ledger as it is now.
    keys : paths
        The private keys that are about to sign.
    roster : Roster or None
        A roster that the next entry brings.
    """

    def __init__(self, book: Book, keys: Iterable[PathLike] = (), roster: Roster | None = None) -> None:
        consortia = {each.consortium for each in (book.roster, roster) if each}
        if book.roster:
            consortia.add(book.state.consortium)
        homes = [user_state_path("drdv-fl") / "ledgers"]
        homes += [Path(f"{key}.seen").expanduser().absolute() for key in keys]
        folders = [home / consortium[:32] for home in homes for consortium in sorted(consortia)]
        self._seen = {folder: last_number(folder) for folder in folders}
        self._book = book

    def check_ledger(self, ledger: Path) -> None:
        """Raise VerificationError unless the ledger in the folder `ledger` holds every entry that was seen."""
        self.check_copy(ledger / ENTRIES)
        for folder, seen in self._seen.items():
            if seen > len(self._book):
                restore = shlex.join(["drdv-fl", "restore", str(ledger), "--from", str(folder)])
                if not len(self._book):
                    raise VerificationError(
                        f"This consortium has a ledger already, and it is not in {str(ledger)!r}. "
                        f"Name its folder with --ledger, or with ledger=. If it is lost, run: {restore}"
                    )
                raise VerificationError(
                    f"Ledger entry {len(self._book) + 1} is missing. The ledger reached entry {seen}, so it was cut "
                    f"short or is an older copy. To put them back, run: {restore}"
                )

    def check_copy(self, entries: Path) -> None:
        """Raise VerificationError if the `entries`, which may end early, are others than those that were seen."""
        for folder, seen in self._seen.items():
            number = min(seen, len(self._book))
            if not number or (folder / entry_name(number)).read_bytes() == (entries / entry_name(number)).read_bytes():
                continue
            if entry_hash(folder, number) != self._book.state.hashes[number - 1]:
                raise VerificationError(
                    f"Ledger entry {number} in {str(entries)!r} is not the one that was signed before, of which "
                    f"{str(folder)!r} has a copy. This is a second ledger, or one that was rewritten."
                )

    def check_writable(self) -> None:
        """Raise InputError if no copy could be kept."""
        for folder in self._seen:
            with suppress(InputError):
                writable_folder(folder.parent, 0o700)
                return
        if self._seen:
            state = str(next(iter(self._seen)).parent)
            raise InputError(
                f"A copy of each entry goes to {state!r} or beside the key, and neither can be written to."
            )

    def follow(self, entries: Path) -> None:
        """Copy the `entries` of the book that each folder lacks. One that cannot take them catches up next time."""
        for folder, seen in self._seen.items():
            with suppress(OSError):
                folder.mkdir(0o700, parents=True, exist_ok=True)
                for number in range(seen + 1, len(self._book) + 1):
                    write_new(folder / entry_name(number), (entries / entry_name(number)).read_bytes())
                    self._seen[folder] = number


def lost_entries(entries: Path, source: Path) -> dict[Path, bytes]:
    """The files that the folder `entries` lacks and `source` has, oldest first.

    `source` is an output folder, a ledger's folder or a folder of entries. Raises InputError unless it is intact, and
    agrees with every entry that is still there.
    """
    copy = next((folder for folder in (source / COPY, source / ENTRIES, source) if last_number(folder)), None)
    if copy is None:
        raise InputError(f"{str(source)!r} holds no entries of a ledger.")
    lost = {}
    for number, digest in enumerate(read_chain(copy).state.hashes, start=1):
        name = entry_name(number)
        if not (entries / name).exists():
            lost[entries / name] = (copy / name).read_bytes()
        elif entry_hash(entries, number) != digest:
            raise VerificationError(f"Entry {number} in {str(copy)!r} is not the ledger's. Nothing was restored.")
    return lost
