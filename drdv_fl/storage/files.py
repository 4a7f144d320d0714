"""Writing files that are whole or absent, and that never replace another."""

import os
import secrets
import tempfile
from contextlib import suppress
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
    """Make sure before any work is done that a new file can be written there."""
    if path.exists():
        raise InputError(f"{str(path)!r} already exists. Choose another place.")
    writable_folder(path.parent)


def write_new(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Raises FileExistsError if `path` is taken.

    The data is on the disk before a hard link gives it its name. So a crash or a full disk leaves no part of a file,
    and of two writers exactly one succeeds.
    """
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # Windows cannot open a folder
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def read_bounded(path: PathLike, limit: int) -> bytes:
    """Raises InputError with the bare cause, for the caller to say what the file was meant to be."""
    try:
        if not Path(path).is_file():
            raise InputError("there is no such file")
        if Path(path).stat().st_size > limit:
            raise InputError(f"it is larger than {limit:,} bytes")
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(str(error.strerror)) from error
