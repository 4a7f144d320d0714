"""The small, versioned TOML files in which keys and rosters are stored."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

import tomli_w
from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints, ValidationError

from drdv_fl.errors import InputError
from drdv_fl.limits import checked_name

MAX_BYTES = 2**20

PathLike = str | os.PathLike[str]
Name = Annotated[str, AfterValidator(checked_name)]
Hex = Annotated[str, StringConstraints(pattern="^([0-9a-fA-F]{2})+$", to_lower=True)]
Hex32 = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Document(Record):
    """A file of one `kind`. Subclasses narrow `kind` to a literal, so one file is never taken for another."""

    kind: str
    version: Literal[1]

    @classmethod
    def load(cls, path: PathLike) -> Self:
        try:
            if Path(path).stat().st_size > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES:,} bytes")
            return cls.model_validate(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        except (OSError, ValueError, RecursionError) as error:
            cause = str(error)
        raise InputError(f"Cannot use {str(path)!r} as a {cls.model_fields['kind'].default}: {cause}")

    def save(self, path: PathLike, mode: int = 0o644) -> None:
        """Write a new file. An existing one is never replaced, since it may be the only copy."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        except FileExistsError:
            raise InputError(f"{str(path)!r} already exists. Choose another place.") from None
        with os.fdopen(descriptor, "wb") as file:
            tomli_w.dump(self.model_dump(mode="json"), file)
