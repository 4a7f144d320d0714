"""The small, versioned TOML files in which keys and rosters are stored."""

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
Hex = Annotated[str, StringConstraints(pattern="^([0-9a-fA-F]{2})+$", to_lower=True)]
Hex32 = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @classmethod
    def parse(cls, content: Any) -> Self:
        """Raises InputError with the first field that is wrong."""
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(": ".join([*(f"{part!s:.40}" for part in first["loc"]), first["msg"]])) from None


class Document(Record):
    """A file of one `kind`. Subclasses narrow `kind` to a literal, so one file is never taken for another."""

    kind: str
    version: Literal[1, 2]

    @classmethod
    def load(cls, path: PathLike) -> Self:
        try:
            return cls.parse(read_toml(path))
        except InputError as error:
            raise InputError(f"Cannot use {str(path)!r} as a {cls.model_fields['kind'].default}: {error}") from None

    def to_toml(self) -> str:
        return tomli_w.dumps(self.model_dump(mode="json", exclude_none=True))

    def save(self, path: PathLike, mode: int = 0o644) -> None:
        """Write a new file. An existing one is never replaced, since it may be the only copy."""
        check_new(Path(path))
        write_new(Path(path), self.to_toml().encode(), mode)


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(read_bounded(path, MAX_BYTES).decode("utf-8-sig"), parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InputError(str(error)) from None
