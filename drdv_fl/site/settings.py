"""A site's own settings. Nothing that the server sends is read here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MIN_LEAF_ROWS, MIN_ROWS
from drdv_fl.definitions.spelling import with_known_keys
from drdv_fl.storage.documents import Record, read_toml
from drdv_fl.storage.files import PathLike

PATHS = ("key", "roster", "policy", "log")


class Site(Record):
    kind: Literal["drdv-fl site"] = "drdv-fl site"
    version: Literal[1] = 1
    key: Path | None = None
    roster: Path | None = None
    policy: Path | None = None  # if given, it signs no other
    log: Path | None = None  # the folder of what it sent; by default beside the key
    min_rows: int = Field(default=MIN_ROWS, ge=0)
    min_leaf: int = Field(default=MIN_LEAF_ROWS, ge=1)
    trained_weights: bool = False
    decline: bool = False

    @classmethod
    def of(cls, settings: Mapping[str, Any], folder: Path) -> "Site":
        """From settings as typed, whose relative paths start at `folder`."""
        known = with_known_keys(settings, cls.model_fields, "A setting")
        return cls.parse(
            known | {name: folder / Path(str(known[name])).expanduser() for name in PATHS if name in known}
        )

    @classmethod
    def load(cls, path: PathLike) -> "Site":
        try:
            return cls.of(read_toml(path), Path(path).absolute().parent)
        except InputError as error:
            raise InputError(f"Cannot use {str(path)!r} as a site file: {error}") from None
