"""Options of the form NAME=VALUE."""

from drdv_fl.definitions.errors import InputError


def by_name(options: list[str] | None, option: str, form: str) -> dict[str, str]:
    """Split each use of `option` at its last equals sign, since a name may hold one. `form` is for the error."""
    values: dict[str, str] = {}
    for given in options or ():
        name, _, value = (part.strip() for part in given.rpartition("="))
        if not name or name in values:
            raise InputError(f"Each {option} must be {form}, once for a name, got {given!r:.80}.")
        values[name] = value
    return values
