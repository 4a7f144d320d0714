"""The small, versioned TOML files in which keys, rosters, schemas and settings are stored."""

import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, ValidationError

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_NAME_LENGTH, checked_name
from drdv_fl.storage.files import PathLike, check_new, read_bounded, write_new

MAX_BYTES = 2**20

Name = Annotated[str, AfterValidator(checked_name)]
ClassName = Annotated[str, StringConstraints(max_length=MAX_NAME_LENGTH)]
Hex = Annotated[str, StringConstraints(pattern="^([0-9a-fA-F]{2})+$", to_lower=True)]  # any number of bytes
Hex32 = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)]  # 32 bytes


class Record(BaseModel):
    """Immutable, validated content. Unknown fields are refused, and errors quote no value, which may be secret."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @classmethod
    def parse(cls, content: Any) -> Self:
        """Validate a mapping of fields. Raises InputError with the first field that is wrong."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            location = [f"{part!s:.40}" for part in first["loc"]]
            raise InputError(": ".join([*location, first["msg"]])) from None


class Document(Record):
    """A file of one `kind`. Subclasses narrow `kind` to a literal, so one file is never taken for another."""

    kind: str
    version: Literal[1, 2, 3]

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read and validate a TOML file. Raises InputError with the file's name and what is wrong with it."""
        try:
            return cls.parse(read_toml(Path(path).expanduser()))
        except InputError as error:
            kind = cls.model_fields["kind"].default
            raise InputError(f"Cannot use {str(path)!r} as a {kind}: {error}") from None

    def to_toml(self) -> str:
        """The text that `save` writes. Fields that are None are left out, since TOML has no null."""
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))

    def save(self, path: PathLike, mode: int = 0o644) -> None:
        """Write a new file. An existing one is never replaced, since it may be the only copy."""
        check_new(Path(path))
        write_new(Path(path), self.to_toml().encode(), mode)


def read_toml(path: PathLike) -> dict[str, Any]:
    """Parse a TOML file of at most `MAX_BYTES`. Floats become Decimals, so that amounts of money stay exact.

    Raises InputError with only the cause, for the caller to say what the file was meant to be.
    """
    try:
        text = read_bounded(path, MAX_BYTES).decode("utf-8-sig")  # editors on Windows may add a byte order mark
        return tomllib.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(str(error)) from None
