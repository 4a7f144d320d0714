"""The terms of a reward, agreed before the run."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, fields
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal, get_args

import tomli_w

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.flags import HOLDS, Flag
from drdv_fl.definitions.limits import Basis, Decision
from drdv_fl.definitions.spelling import one_of, with_known_keys
from drdv_fl.rewards.money import Amount, decimal_places, from_units, to_units
from drdv_fl.storage.documents import read_toml
from drdv_fl.storage.files import PathLike

Absent = Literal["reserve", "share"]

KIND = "drdv-fl policy"
VERSIONS = (1, 2)  # the second adds `flagged`


@dataclass(frozen=True)
class RewardPolicy:
    """How much is paid out, in what currency and on what terms. One that cannot be met is refused.

    Parameters
    ----------
    budget : str, int or Decimal
        Such as "500000" or "1250.50": at most 18 digits before the point, no more after it than the currency
        has, and no thousands separators.
    currency : str
        An ISO 4217 code, which sets the minor unit.
    basis : str
        What pay follows. "drge" is the valuation's shares. The others are plain scores, which can be gamed:
        "deviation", "leave-one-out", "shapley", "banzhaf", "equal" and "rows".
    pools : mapping or None
        In place of one basis, the part that goes by each, such as {"drge": "80%", "equal": "20%"}.
    base_fee, floor, cap : amount
        What each party that is paid gets first, at least and at most. "10%" is a tenth of the budget.
    absent : "reserve" or "share"
        Whether an equal part is held for a member that could not be valued, or the others share it.
    flagged : "reserve", "release", "share" or mapping
        What becomes of the money that a flag holds: it stays in reserve until a person decides, it is paid to its
        party all the same, or the others share it. A mapping decides by status, such as {"overlap": "release"}.
    """

    budget: Amount
    currency: str
    basis: Basis = "drge"
    _: KW_ONLY
    pools: Mapping[str, Any] | None = field(default=None, hash=False)
    base_fee: Amount = 0
    floor: Amount = 0
    cap: Amount | None = None
    absent: Absent = "reserve"
    flagged: Decision | Mapping[str, Decision] = field(default="reserve", hash=False)

    def __post_init__(self) -> None:
        def put(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        put("currency", str(self.currency).strip().upper())
        put("basis", one_of(self.basis, get_args(Basis), "basis"))
        put("absent", one_of(self.absent, get_args(Absent), "absent"))
        put("flagged", _decisions(self.flagged))
        put("budget", self.amount(to_units(self.budget, self.currency, "budget")))
        if not self.budget:
            raise InputError("budget must be more than 0.")
        for name in ("base_fee", "floor", "cap"):
            if (value := getattr(self, name)) is not None or name != "cap":
                part = str(value).strip().endswith("%") and int(_part(value, name) * self.minor_units)
                put(name, self.amount(to_units(value, self.currency, name) if part is False else part))
        if self.pools is not None:
            if self.basis != "drge":
                raise InputError("Give either basis or pools, not both.")
            put("pools", _pools(self.pools))
        if self.most < max(self.least, 1):
            raise InputError(f"cap must be above 0, and no lower than floor and base_fee. Got {self.cap}.")
        if 2 * self.least > self.minor_units:
            self.check_parties(2)

    @classmethod
    def load(cls, path: PathLike) -> "RewardPolicy":
        """Read a TOML file whose keys are the arguments."""
        try:
            return cls.from_terms(read_toml(path))
        except InputError as error:
            raise InputError(f"Cannot use {str(path)!r} as a policy: {error}") from None

    @classmethod
    def from_terms(cls, terms: Mapping[str, Any]) -> "RewardPolicy":
        known = ["kind", "version", *(item.name for item in fields(cls))]
        given = with_known_keys(terms, known)
        if (kind := given.pop("kind", KIND)) != KIND:
            raise InputError(f"kind must be {KIND!r}, got {kind!r:.40}.")
        if (version := given.pop("version", 1)) not in VERSIONS:
            raise InputError(f"version must be 1 or 2 for this release, got {version!r:.40}.")
        if missing := [key for key in ("budget", "currency") if key not in given]:
            raise InputError(f"It has no {missing[0]}. Keys go at the top of the file, before [pools].")
        for key in ("base_fee", "floor", "cap"):
            if isinstance(value := given.get(key), Decimal) and 0 < float(value) < 1:
                raise InputError(f'{key} = {value} may be a part or an amount. Write "{value:%}" or "{value}".')
        return cls(**given)

    @property
    def terms(self) -> dict[str, Any]:
        """Every term in one spelling, as text."""
        names = ("budget", "currency", "base_fee", "floor", "cap", "absent")
        pools = {basis: percent(part) for basis, part in self.weights.items()}
        given = {name: str(value) for name in names if (value := getattr(self, name)) is not None}
        terms = {"kind": KIND, "version": 1, **given, "pools": pools}
        # A policy without the later term stays at version 1, and so keeps the hash that its parties signed.
        return terms if self.flagged == "reserve" else terms | {"version": 2, "flagged": self.flagged}

    @property
    def fingerprint(self) -> str:
        """A hash of the terms, which the file's layout and spelling do not change. The parties sign it."""
        return hashlib.sha256(json.dumps(self.terms, sort_keys=True).encode()).hexdigest()

    def to_toml(self) -> str:
        return tomli_w.dumps(self.terms)

    def decision(self, flags: Iterable[Flag]) -> Decision:
        """What becomes of the money that is held for a party with these `flags`. It is kept unless all agree."""
        by_flag = self.flagged if isinstance(self.flagged, Mapping) else dict.fromkeys(HOLDS, self.flagged)
        decisions = {by_flag.get(flag, "reserve") for flag in flags}
        return decisions.pop() if len(decisions) == 1 else "reserve"

    def check_parties(self, count: int) -> None:
        """Refuse terms that `count` parties cannot meet."""
        if count * self.least > self.minor_units:
            raise InputError(
                f"The floor or base_fee of {self.amount(self.least)} for each of {count} parties is more than the "
                f"budget of {self.budget}."
            )
        if count * self.most < self.minor_units:
            raise InputError(f"With a cap of {self.cap}, {count} parties cannot be paid the budget of {self.budget}.")

    @property
    def weights(self) -> dict[str, Fraction]:
        """The part that goes by each basis."""
        return dict(self.pools or {self.basis: Fraction(1)})

    @property
    def needs_semivalues(self) -> bool:
        return not self.weights.keys().isdisjoint({"shapley", "banzhaf", "leave-one-out"})

    @property
    def label(self) -> str:
        """The basis, or those of the pools joined by "+"."""
        return "+".join(self.weights)

    @property
    def digits(self) -> int:
        return decimal_places(self.currency)

    @property
    def minor_units(self) -> int:
        """The budget in cents, or whatever the currency's smallest unit is."""
        return self.units(self.budget)

    @property
    def least(self) -> int:
        """The fewest minor units that a party which is paid can get."""
        return max(self.units(self.floor), self.units(self.base_fee))

    @property
    def most(self) -> int:
        return self.minor_units if self.cap is None else self.units(self.cap)

    def units(self, amount: Amount) -> int:
        return to_units(amount, self.currency)

    def amount(self, minor_units: int) -> Decimal:
        return from_units(minor_units, self.currency)


def percent(part: Fraction) -> str:
    whole, millionths = divmod(int(part * 10**8), 10**6)
    return f"{whole}.{millionths:06}".rstrip("0").rstrip(".") + "%"


def _part(value: Any, what: str) -> Fraction:
    """A number such as 0.8 or "80%", exactly."""
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,6})?) ?(%?)", str(value).strip())
    part = value if isinstance(value, Fraction) else match and Fraction(match[1]) / (100 if match[2] else 1)
    if part is None or not 0 <= part <= 1 or 10**8 % part.denominator:
        raise InputError(
            f"{what} must be from 0 to 1, or from '0%' to '100%', with at most 6 decimals. Got {value!r:.40}."
        )
    return Fraction(part)


def _decisions(flagged: Any) -> Any:
    """`flagged` in one spelling: a word if it is the same for every status, and else those that differ from reserve."""
    choices = get_args(Decision)
    if not isinstance(flagged, Mapping):
        return one_of(flagged, choices, "flagged")
    given = with_known_keys(flagged, sorted(flag.value for flag in HOLDS), "A key of flagged")
    decisions = {flag: one_of(word, choices, f"flagged for {flag}") for flag, word in sorted(given.items())}
    if len(words := {decisions.get(flag, "reserve") for flag in HOLDS}) == 1:
        return words.pop()
    return {flag: word for flag, word in decisions.items() if word != "reserve"}


def _pools(pools: Any) -> dict[str, Fraction]:
    if not isinstance(pools, Mapping):
        raise InputError("pools must map each basis to its part, such as {'drge': '80%', 'equal': '20%'}.")
    parts = with_known_keys(pools, get_args(Basis), "A key of pools")
    found = {name: _part(part, f"The pool {name!r}") for name, part in sorted(parts.items())}
    if sum(found.values()) != 1:
        raise InputError(f"pools must add up to 100%, got {float(sum(found.values())):.4%}.")
    return {name: part for name, part in found.items() if part}
