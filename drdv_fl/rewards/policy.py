"""The terms of a reward, agreed before the run."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, get_args

from iso4217 import Currency

from drdv_fl.errors import InputError

Basis = Literal["drge", "deviation"]


@dataclass(frozen=True)
class RewardPolicy:
    """How much is paid out, in what currency and on what basis.

    Parameters
    ----------
    budget : str, int or Decimal
        Such as "500000" or "1250.50": at most 18 digits before the point, no more after it than the currency
        has, and no thousands separators.
    currency : str
        An ISO 4217 code, which sets the minor unit.
    basis : "drge" or "deviation"
        "drge" pays by the valuation's shares. "deviation" is the paper's plain rule, in proportion to model
        deviation, which also rewards data that harms the model.
    """

    budget: str | int | Decimal
    currency: str
    basis: Basis = "drge"

    def __post_init__(self) -> None:
        object.__setattr__(self, "currency", str(self.currency).strip().upper())
        if self.basis not in get_args(Basis):
            raise InputError(f"basis must be one of {get_args(Basis)}, got {self.basis!r}.")
        digits = self.digits
        # A whole float prints as "500000.0", whose decimal place a currency without minor units would refuse.
        text = re.sub(r"\.0$", "", f"{self.budget:f}" if isinstance(self.budget, Decimal) else str(self.budget).strip())
        match = re.fullmatch(r"([0-9]{1,18})(?:\.([0-9]+))?", text)
        if not match or len(match[2] or "") > digits or not Decimal(text):
            raise InputError(
                f"budget must be a positive number with no thousands separators and at most {digits} decimal "
                f"places for {self.currency}, such as '500000', got {text!r:.40}."
            )
        object.__setattr__(self, "budget", self.amount(int(match[1] + (match[2] or "").ljust(digits, "0"))))

    @property
    def digits(self) -> int:
        """The currency's decimal places."""
        try:
            exponent: int | None = Currency(self.currency).exponent
        except ValueError:
            exponent = None
        if exponent is None:
            raise InputError(f"currency must be an ISO 4217 code such as 'EUR', got {self.currency!r:.40}.")
        return exponent

    @property
    def minor_units(self) -> int:
        """The budget in cents, or whatever the currency's smallest unit is."""
        return int(str(self.budget).replace(".", ""))

    def amount(self, minor_units: int) -> Decimal:
        # Built from text, so that the caller's decimal context cannot round it.
        return Decimal(f"{minor_units}e-{self.digits}")
