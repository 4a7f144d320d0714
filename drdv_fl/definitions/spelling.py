"""Reading words as people type them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from drdv_fl.definitions.errors import InputError


def one_of(word: Any, choices: Collection[str], what: str) -> str:
    """The choice that `word` spells, in any letter case and with hyphens, underscores or spaces.

    The `choices` must be in lower case. If none fits, the InputError starts with `what` and suggests the nearest.
    """
    by_key = {_without_separators(choice): choice for choice in choices}
    key = _without_separators(str(word).strip().lower()[:40])
    if key in by_key:
        return by_key[key]
    near = get_close_matches(key, by_key, n=1)
    hint = f" Did you mean {by_key[near[0]]!r}?" if near else ""
    raise InputError(f"{what} must be one of {', '.join(choices)}, got {word!r:.40}.{hint}")


def with_known_keys(values: Mapping[str, Any], keys: Collection[str], what: str = "A key") -> dict[str, Any]:
    """A copy of `values` whose keys are spelled as in `keys`. Raises InputError for an unknown or repeated key."""
    found = {one_of(key, keys, what): value for key, value in values.items()}
    if len(found) < len(values):
        raise InputError(f"{what} is given twice, in two spellings: {list(values)!r:.200}.")
    return found


def folded(text: str) -> str:
    """`text` without the differences in letter case, spacing and Unicode form that people do not mean."""
    words = unicodedata.normalize("NFKC", text).split()
    return " ".join(words).casefold().replace("\N{MINUS SIGN}", "-")


def find_column(name: str, columns: Iterable[str]) -> str:
    """The one of `columns` that equals `name` once both are folded. Raises InputError with the nearest otherwise."""
    by_key = {folded(column): column for column in columns}
    key = folded(name)
    if key in by_key:
        return by_key[key]
    near = nearest_column(name, by_key.values())
    hint = f"Did you mean {near!r}?" if near else f"The columns are {list(by_key.values())!r:.400}."
    raise InputError(f"There is no column {name!r}. {hint}")


def nearest_column(name: str, columns: Iterable[str]) -> str | None:
    """The one of `columns` that `name` may be a misspelling of, if there is one."""
    by_key = {folded(column): column for column in columns}
    near = get_close_matches(folded(name), by_key, n=1)
    return by_key[near[0]] if near else None


def _without_separators(word: str) -> str:
    return re.sub("[-_ ]", "", word)
