"""Writing files that are whole or absent, and that never replace another."""

import os
import secrets
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from drdv_fl.definitions.errors import InputError

PathLike = str | os.PathLike[str]


def writable_folder(path: PathLike, mode: int = 0o777) -> Path:
    """Create the folder, make sure before any work is done that it takes files, and return its absolute path."""
    folder = Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100 (resolve would follow links)
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as scratch:
            write_new(Path(scratch, "probe"), b"")
    except OSError as error:
        raise InputError(f"Cannot write to the folder {str(folder)!r}: {error.strerror}.") from error
    return folder


def check_new(path: Path) -> None:
    """Create the parent folder, and raise InputError before any work is done if `path` cannot be a new file."""
    if path.exists():
        raise InputError(f"{str(path)!r} already exists. Choose another place.")
    writable_folder(path.parent)


def write_new(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write a new file with the permissions `mode`, less the umask. Raises FileExistsError if `path` is taken.

    The data is on the disk before a hard link gives it its name. So a crash or a full disk leaves no part of a file,
    and of two writers exactly one succeeds.
    """
    hidden = path.with_name(f".{secrets.token_hex(8)}.tmp")
    draft = hidden
    private = not mode & 0o077
    if private:
        # Windows ignores a file's mode. But it keeps such a folder to its owner, and a file made there stays so.
        hidden.mkdir(0o700)
        draft = hidden / "draft"
    try:
        # `tempfile` would ignore `mode` and the umask.
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
        if private:
            hidden.rmdir()
    _sync_folder(path.parent)


def _sync_folder(folder: Path) -> None:
    """Make the names in a folder survive a power cut."""
    with suppress(OSError):  # Windows cannot open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_bounded(path: PathLike, limit: int) -> bytes:
    """Read a regular file of at most `limit` bytes.

    Raises InputError with only the cause, for the caller to say what the file was meant to be.
    """
    file = Path(path)
    try:
        if not file.is_file():
            raise InputError("there is no such file")
        if file.stat().st_size > limit:
            raise InputError(f"it is larger than {limit:,} bytes")
        return file.read_bytes()
    except OSError as error:
        raise InputError(str(error.strerror)) from error
