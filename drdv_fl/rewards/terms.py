"""The terms of a reward policy, each checked and brought to one spelling. docs/policy.md describes them."""

import re
from collections.abc import Mapping
from dataclasses import field
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal, get_args

from pydantic import PlainValidator, ValidationInfo
from pydantic.dataclasses import dataclass

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.flags import HOLDS
from drdv_fl.definitions.limits import Basis, Decision
from drdv_fl.definitions.spelling import one_of, with_known_keys
from drdv_fl.rewards.money import RecordedCurrency, decimal_places, from_units, to_units

Absent = Literal["reserve", "share"]

# A percentage has at most 6 decimals, so it can be written as text and read again without loss.
_PERCENT_DECIMALS = 6
_STEPS_IN_WHOLE = 100 * 10**_PERCENT_DECIMALS


def percent(part: Fraction) -> str:
    """A part from 0 to 1 as an exact percentage without trailing zeros, such as "87.5%"."""
    whole, decimals = divmod(int(part * _STEPS_IN_WHOLE), 10**_PERCENT_DECIMALS)
    number = f"{whole}.{decimals:0{_PERCENT_DECIMALS}}"
    return number.rstrip("0").rstrip(".") + "%"


def _part(value: Any, what: str) -> Fraction:
    """A number such as 0.8 or "80%", exactly."""
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,6})?) ?(%?)", str(value).strip())
    part = None
    if isinstance(value, Fraction):
        part = value
    elif match:
        part = Fraction(match[1]) / (100 if match[2] else 1)
    if part is None or not 0 <= part <= 1 or _STEPS_IN_WHOLE % part.denominator:
        raise InputError(
            f"{what} must be from 0 to 1, or from '0%' to '100%', with at most 6 decimals. Got {value!r:.40}."
        )
    return part


def _currency(value: Any) -> str:
    if isinstance(value, RecordedCurrency):
        return value
    code = str(value).strip().upper()
    decimal_places(code)  # refuses a code that is unknown or has no minor unit
    return code


def _earlier(info: ValidationInfo, name: str) -> Any:
    """A term that was checked before this one. Pydantic goes on after a fault, so the term may be missing."""
    if name not in info.data:
        raise InputError(f"{info.field_name} cannot be checked without a valid {name}.")
    return info.data[name]


def _budget(value: Any, info: ValidationInfo) -> Decimal:
    currency = _earlier(info, "currency")
    units = to_units(value, currency, "budget")
    if not units:
        raise InputError("budget must be more than 0.")
    return from_units(units, currency)


def _amount_or_percentage(value: Any, info: ValidationInfo) -> Decimal:
    """A percentage is of the budget, and is rounded down to a minor unit."""
    name = str(info.field_name)
    currency = _earlier(info, "currency")
    if str(value).strip().endswith("%"):
        budget = to_units(_earlier(info, "budget"), currency)
        units = int(_part(value, name) * budget)
    else:
        units = to_units(value, currency, name)
    return from_units(units, currency)


def _cap(value: Any, info: ValidationInfo) -> Decimal | None:
    return None if value is None else _amount_or_percentage(value, info)


def _basis(value: Any) -> str:
    return one_of(value, get_args(Basis), "basis")


def _absent(value: Any) -> str:
    return one_of(value, get_args(Absent), "absent")


def _pools(value: Any, info: ValidationInfo) -> dict[str, Fraction] | None:
    """The pools in order of name, without the empty ones."""
    if value is None:
        return None
    if _earlier(info, "basis") != "drge":
        raise InputError("Give either basis or pools, not both.")
    if not isinstance(value, Mapping):
        raise InputError("pools must map each basis to its part, such as {'drge': '80%', 'equal': '20%'}.")
    given = with_known_keys(value, get_args(Basis), "A key of pools")
    parts = {basis: _part(part, f"The pool {basis!r}") for basis, part in sorted(given.items())}
    total = sum(parts.values())
    if total != 1:
        raise InputError(f"pools must add up to 100%, got {float(total):.4%}.")
    return {basis: part for basis, part in parts.items() if part}


def _flagged(value: Any) -> str | dict[str, str]:
    """One word if every status has the same decision. Otherwise, the statuses whose decision is not "reserve"."""
    choices = get_args(Decision)
    if not isinstance(value, Mapping):
        return one_of(value, choices, "flagged")
    statuses = sorted(flag.value for flag in HOLDS)
    given = with_known_keys(value, statuses, "A key of flagged")
    decisions = {status: one_of(word, choices, f"flagged for {status}") for status, word in sorted(given.items())}
    distinct = {decisions.get(status, "reserve") for status in statuses}
    if len(distinct) == 1:
        return distinct.pop()
    return {status: decision for status, decision in decisions.items() if decision != "reserve"}


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The checked fields of a `RewardPolicy`. Pydantic checks them in order, so each follows those that it needs."""

    currency: Annotated[str, PlainValidator(_currency)]
    budget: Annotated[Decimal, PlainValidator(_budget)]
    basis: Annotated[Basis, PlainValidator(_basis)]
    pools: Annotated[Mapping[str, Fraction] | None, PlainValidator(_pools)] = field(hash=False)
    base_fee: Annotated[Decimal, PlainValidator(_amount_or_percentage)]
    floor: Annotated[Decimal, PlainValidator(_amount_or_percentage)]
    cap: Annotated[Decimal | None, PlainValidator(_cap)]
    absent: Annotated[Absent, PlainValidator(_absent)]
    flagged: Annotated[Decision | Mapping[str, Decision], PlainValidator(_flagged)] = field(hash=False)
