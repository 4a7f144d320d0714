"""Finding a key's log again after the key has moved. An empty log would forget every earlier summary."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.identity.keys import Identity

LOG = "log.jsonl"


def find_log(owner: Identity, setting: Path | None, key_file: Path) -> Path:
    """The folder of the log of `owner`, given the site's `log` setting and where its key is now.

    Raises PartyError if this user has kept a log for that key, and the site would now start without it.
    """
    folder = setting or Path(f"{key_file}.sent")
    earlier = _last_folder(owner)
    if (folder / LOG).exists() or earlier is None:
        return folder
    if (earlier / LOG).exists():
        if setting is None:
            return earlier
        raise PartyError(Flag.BAD_KEY, f"This key's log is in {str(earlier)!r}. Move its files to {str(folder)!r}.")
    if not folder.is_dir():
        raise PartyError(
            Flag.BAD_KEY,
            f"This key's log is gone from {str(earlier)!r}. Restore it as {str(folder)!r}. If it is lost, create that "
            "folder, and make sure that the next summary's rows do not nearly equal an earlier one's.",
        )
    return folder


def remember_log(owner: Identity, folder: Path) -> None:
    """Note where the log is. A user without a writable home has no such note, and only the warning for a new log."""
    if _last_folder(owner) == folder.absolute():
        return
    with suppress(OSError):
        _note(owner).parent.mkdir(0o700, parents=True, exist_ok=True)
        _note(owner).write_bytes(os.fsencode(folder.absolute()))


def _last_folder(owner: Identity) -> Path | None:
    try:
        return Path(os.fsdecode(_note(owner).read_bytes()))
    except OSError:
        return None


def _note(owner: Identity) -> Path:
    return user_state_path("drdv-fl") / owner.signing_key
