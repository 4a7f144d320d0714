"""A valuation as a ledger entry stores it, under this rule and under the one before."""

import json
import math
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.rule.valuation import Semivalues, Valuation

# The last release that computes each earlier rule.
EARLIER_RULES = {1: "0.3.1"}

_NOT_STORED = ("rule", "earlier_scores", "play")
_VALUATION = TypeAdapter(Valuation)
_SEMIVALUES = TypeAdapter(Semivalues)


def rule_constants() -> dict[str, Any]:
    """The current rule's constants as JSON values, as an entry records them."""
    return _plain(asdict(RULE))


def scores_of(valuation: Valuation, *, semivalues: bool) -> dict[str, Any]:
    """The valuation as plain JSON values, with null for NaN. Its `semivalues` are computed only if asked for."""
    scores = {
        field.name: getattr(valuation, field.name) for field in fields(valuation) if field.name not in _NOT_STORED
    }
    scores["semivalues"] = asdict(valuation.semivalues) if semivalues else None
    return _plain(scores)


def valuation_of(scores: dict[str, Any], rule: int) -> Valuation:
    """The valuation that an entry of that `rule` stores. Raises ValueError or LookupError if it is not one."""
    stored = _from_rule_1(scores) if rule == 1 else dict(scores)
    stored.setdefault("patients", stored["rows"])  # before version 3 of an entry, each row counted as a patient
    semivalues = stored.pop("semivalues")
    earlier_names = ("size", "bonus") if rule == 1 else ()
    earlier = {name: _with_nan(stored.pop(name)) for name in earlier_names}
    figures = {name: _with_nan(figure) for name, figure in stored.items()}
    valuation = _VALUATION.validate_python(figures | {"rule": rule, "earlier_scores": earlier, "play": None})
    if semivalues is None:
        return valuation
    known = _SEMIVALUES.validate_python({name: _with_nan(figure) for name, figure in semivalues.items()})
    # `play` returns a copy of the recorded values. Unlike a lambda, a partial can be pickled.
    return replace(valuation, play=partial(replace, known))


def _from_rule_1(scores: dict[str, Any]) -> dict[str, Any]:
    """Rule 1's scores in today's fields. Its DRGE gain was the party's Shapley value, and it had no information."""
    stored = dict(scores)
    semivalues = {name: stored.pop(name) for name in ("banzhaf", "leave_one_out", "exact")}
    semivalues |= {"shapley": stored["drge_gain"], "error": stored["gain_error"]}
    return stored | {"semivalues": semivalues, "information": dict.fromkeys(stored["shares"])}


def _plain(content: dict[str, Any]) -> dict[str, Any]:
    """`content` as JSON gives it back: tuples become lists, and NaN becomes None."""
    plain: dict[str, Any] = json.loads(json.dumps(content), parse_constant=lambda _: None)
    return plain


def _with_nan(figures: Any) -> Any:
    if not isinstance(figures, dict):
        return figures
    return {name: math.nan if figure is None else figure for name, figure in figures.items()}
