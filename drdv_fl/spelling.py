"""Reading words as people type them."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

from drdv_fl.errors import InputError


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
