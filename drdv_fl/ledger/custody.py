"""Where the key that signs a ledger is kept."""

import logging
from pathlib import Path

from platformdirs import user_data_path

from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.book import Book
from drdv_fl.storage.files import writable_folder, write_new

KEY = "ledger.key"  # in the folder of a ledger of rehearsals

log = logging.getLogger("drdv_fl")


def key_file(folder: Path, named: Path | None, book: Book, roster: Roster | None) -> Path:
    """The file of the key for the ledger in `folder`, while `roster` is in force.

    Unless one is `named`, a ledger of rehearsals keeps its key in its own folder. A roster's ledger goes to an auditor,
    so its key is in the user's data folder.
    """
    if roster is None:
        return named or folder / KEY
    consortium = book.state.consortium or roster.consortium
    path = named or user_data_path("drdv-fl") / "keys" / f"{consortium[:32]}.key"
    for kept in (folder / KEY, path):
        if kept.resolve().is_relative_to(folder.resolve()) and (kept.exists() or kept == path):
            raise InputError(
                f"The private key {str(kept)!r} lies in the ledger's folder, which goes to an auditor. Move it "
                "elsewhere, and name it with --key, or with Ledger(folder, key=)."
            )
    return path


def load_key(path: Path, expected: str | None, *, is_named: bool) -> PrivateKey:
    """The key in `path`, whose public half must be `expected` if that is given.

    If no key is expected and the user named none, a missing one is drawn. `keep_key` stores it.
    """
    if not (is_named or path.exists()):
        if expected:
            raise InputError(f"The key {expected[:16]} signs this ledger. Name its file with --key, or with key=.")
        return PrivateKey.draw("ledger")
    key = PrivateKey.load(path)
    if expected not in (None, key.public().signing_key):
        raise InputError(f"{str(path)!r} is not the key that signs this ledger, whose public half is {expected}.")
    return key


def keep_key(key: PrivateKey, path: Path) -> None:
    """Store a key that `load_key` drew, before it signs anything."""
    if not path.exists():
        writable_folder(path.parent, 0o700)
        write_new(path, key.to_toml().encode(), 0o600)
        if path.name != KEY:
            log.warning("The ledger's new private key is %r. Back it up.", str(path))
