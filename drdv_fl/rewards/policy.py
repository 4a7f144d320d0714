"""The terms of a reward, agreed before the run."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from inspect import signature
from typing import Any

import tomli_w
from pydantic import ValidationError

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.flags import HOLDS, Flag
from drdv_fl.definitions.limits import Basis, Decision
from drdv_fl.definitions.spelling import with_known_keys
from drdv_fl.rewards.money import Amount, RecordedCurrency, decimal_places, from_units, to_units
from drdv_fl.rewards.terms import Absent, Terms, percent
from drdv_fl.storage.documents import read_toml
from drdv_fl.storage.files import PathLike

KIND = "drdv-fl policy"
VERSIONS = (1, 2)  # the second adds `flagged`


@dataclass(frozen=True, init=False)
class RewardPolicy(Terms):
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

    Raises
    ------
    InputError
        If a term is mistyped or cannot be met. The message names the term and the cause.
    """

    # Without this, `help` and `inspect` would show the keyword-only signature that pydantic gives `Terms`.
    __signature__ = None

    def __init__(
        self,
        budget: Amount,
        currency: str,
        basis: Basis = "drge",
        *,
        pools: Mapping[str, Any] | None = None,
        base_fee: Amount = 0,
        floor: Amount = 0,
        cap: Amount | None = None,
        absent: Absent = "reserve",
        flagged: Decision | Mapping[str, Decision] = "reserve",
    ) -> None:
        given: dict[str, Any] = {
            "budget": budget,
            "currency": currency,
            "basis": basis,
            "pools": pools,
            "base_fee": base_fee,
            "floor": floor,
            "cap": cap,
            "absent": absent,
            "flagged": flagged,
        }
        try:
            super().__init__(**given)
        except ValidationError as error:
            # Pydantic wraps what the checks raise. Callers get the first fault in that check's own words.
            cause = error.errors()[0]["ctx"]["error"]
            raise InputError(str(cause)) from None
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
        """The policy with these arguments, as a file or `terms` gives them. `kind` and `version` may be among them."""
        given = with_known_keys(terms, ["kind", "version", *signature(cls).parameters])
        kind = given.pop("kind", KIND)
        if kind != KIND:
            raise InputError(f"kind must be {KIND!r}, got {kind!r:.40}.")
        version = given.pop("version", 1)
        if version not in VERSIONS:
            raise InputError(f"version must be 1 or 2 for this release, got {version!r:.40}.")
        for key in ("budget", "currency"):
            if key not in given:
                raise InputError(f"It has no {key}. Keys go at the top of the file, before [pools].")
        for key in ("base_fee", "floor", "cap"):
            value = given.get(key)
            if isinstance(value, Decimal) and 0 < float(value) < 1:
                raise InputError(f'{key} = {value} may be a part or an amount. Write "{value:%}" or "{value}".')
        return cls(**given)

    @classmethod
    def recorded(cls, terms: Mapping[str, Any]) -> "RewardPolicy":
        """The policy whose `terms` a ledger holds. Its currency may have been withdrawn or changed since."""
        currency = RecordedCurrency.of(str(terms.get("currency")), str(terms.get("budget")))
        return cls.from_terms({**terms, "currency": currency})

    @property
    def terms(self) -> dict[str, Any]:
        """Every term in one spelling, as text."""
        terms: dict[str, Any] = {"kind": KIND, "version": 1}
        for name in ("budget", "currency", "base_fee", "floor", "cap", "absent"):
            value = getattr(self, name)
            if value is not None:
                terms[name] = str(value)
        terms["pools"] = {basis: percent(part) for basis, part in self.weights.items()}
        # A policy that does not use `flagged` stays at version 1, and so keeps the hash that its parties signed.
        if self.flagged != "reserve":
            terms |= {"version": 2, "flagged": self.flagged}
        return terms

    @property
    def fingerprint(self) -> str:
        """A hash of the terms, which the file's layout and spelling do not change. The parties sign it."""
        return hashlib.sha256(json.dumps(self.terms, sort_keys=True).encode()).hexdigest()

    def to_toml(self) -> str:
        """The text of a file that `load` reads as an equal policy."""
        return tomli_w.dumps(self.terms)

    def decision(self, flags: Iterable[Flag]) -> Decision:
        """What becomes of the money that is held for a party with these `flags`.

        It stays in reserve unless the policy gives every one of them the same decision.
        """
        by_flag = self.flagged if isinstance(self.flagged, Mapping) else dict.fromkeys(HOLDS, self.flagged)
        decisions = {by_flag.get(flag, "reserve") for flag in flags}
        return decisions.pop() if len(decisions) == 1 else "reserve"

    def check_parties(self, count: int) -> None:
        """Raise InputError if the floors of `count` parties pass the budget, or their caps do not reach it."""
        if count * self.least > self.minor_units:
            raise InputError(
                f"The floor or base_fee of {self.amount(self.least)} for each of {count} parties is more than the "
                f"budget of {self.budget}."
            )
        if count * self.most < self.minor_units:
            raise InputError(f"With a cap of {self.cap}, {count} parties cannot be paid the budget of {self.budget}.")

    @property
    def weights(self) -> dict[str, Fraction]:
        """The part of the pot that goes by each basis. The parts add up to 1."""
        return dict(self.pools or {self.basis: Fraction(1)})

    @property
    def needs_semivalues(self) -> bool:
        """Whether a basis needs the values of whole parties, which take a model for each coalition."""
        return not self.weights.keys().isdisjoint({"shapley", "banzhaf", "leave-one-out"})

    @property
    def label(self) -> str:
        """The basis, or those of the pools joined by "+"."""
        return "+".join(self.weights)

    @property
    def digits(self) -> int:
        """The currency's number of decimal places."""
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
        """The most minor units that a party can get: the cap, or else the budget."""
        return self.minor_units if self.cap is None else self.units(self.cap)

    def units(self, amount: Amount) -> int:
        """An amount of the policy's currency in minor units: EUR 12.50 is 1250."""
        return to_units(amount, self.currency)

    def amount(self, minor_units: int) -> Decimal:
        """Minor units as an amount of the policy's currency: 1250 is EUR 12.50."""
        return from_units(minor_units, self.currency)
