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
    """What a hospital has decided about its own replies.

    Attributes
    ----------
    key, roster : Path or None
        The site's private key and its own copy of the roster.
    policy : Path or None
        Its copy of the reward policy. It signs replies for no other policy.
    any_policy : bool
        Whether, without such a copy, it signs replies for whatever policy the server names.
    log : Path or None
        The folder in which it logs its replies. By default, beside the key.
    min_rows : int
        The fewest patients for which it sends a summary, and the fewest that must change between two summaries.
    min_leaf : int
        Under Data-OOB, the fewest patients in a leaf of its trees.
    trained_weights : bool
        Whether it also sends summaries at the weights of a model in training.
    decline : bool
        Whether it answers every request of the server with `declined`.
    """

    kind: Literal["drdv-fl site"] = "drdv-fl site"
    version: Literal[1] = 1
    key: Path | None = None
    roster: Path | None = None
    policy: Path | None = None
    any_policy: bool = False
    log: Path | None = None
    min_rows: int = Field(default=MIN_ROWS, ge=0)
    min_leaf: int = Field(default=MIN_LEAF_ROWS, ge=1)
    trained_weights: bool = False
    decline: bool = False

    @classmethod
    def of(cls, settings: Mapping[str, Any], folder: Path) -> "Site":
        """Validate settings as a user typed them, in any spelling of the keys. Relative paths start at `folder`."""
        known = with_known_keys(settings, cls.model_fields, "A setting")
        for name in PATHS:
            if name in known:
                known[name] = folder / Path(str(known[name])).expanduser()
        return cls.parse(known)

    @classmethod
    def load(cls, path: PathLike) -> "Site":
        """Read a site file, whose relative paths start at its own folder. Raises InputError with the file's name."""
        try:
            return cls.of(read_toml(path), Path(path).absolute().parent)
        except InputError as error:
            raise InputError(f"Cannot use {str(path)!r} as a site file: {error}") from None
