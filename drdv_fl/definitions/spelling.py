"""Reading words as people type them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from drdv_fl.definitions.errors import InputError


def one_of(word: Any, choices: Collection[str], what: str) -> str:
    """The choice that `word` spells, in any letter case and with hyphens, underscores or spaces."""
    spelled = {re.sub("[-_ ]", "", choice): choice for choice in choices}
    if (key := re.sub("[-_ ]", "", str(word).strip().lower()[:40])) in spelled:
        return spelled[key]
    hint = "".join(f" Did you mean {spelled[near]!r}?" for near in get_close_matches(key, spelled, n=1))
    raise InputError(f"{what} must be one of {', '.join(choices)}, got {word!r:.40}.{hint}")


def with_known_keys(values: Mapping[str, Any], keys: Collection[str], what: str = "A key") -> dict[str, Any]:
    found = {one_of(key, keys, what): value for key, value in values.items()}
    if len(found) < len(values):
        raise InputError(f"{what} is given twice, in two spellings: {list(values)!r:.200}.")
    return found


def folded(text: str) -> str:
    """`text` without the differences in letter case, spacing and Unicode form that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold().replace("\N{MINUS SIGN}", "-")


def find_column(name: str, columns: Iterable[str]) -> str:
    """The column that a user means by `name`."""
    known = {folded(column): column for column in columns}
    if folded(name) in known:
        return known[folded(name)]
    near = get_close_matches(folded(name), known, n=1)
    hint = f"Did you mean {known[near[0]]!r}?" if near else f"The columns are {list(known.values())!r:.400}."
    raise InputError(f"There is no column {name!r}. {hint}")
