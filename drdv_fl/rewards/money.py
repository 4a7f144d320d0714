"""Amounts as whole minor units of a currency."""

import re
from decimal import Decimal

from iso4217 import Currency

from drdv_fl.definitions.errors import InputError

Amount = str | int | Decimal


def decimal_places(currency: str) -> int:
    try:
        exponent: int | None = Currency(currency).exponent
    except ValueError:
        exponent = None
    if exponent is None:
        raise InputError(f"currency must be an ISO 4217 code such as 'EUR', got {currency!r:.40}.")
    return exponent


def to_units(amount: Amount, currency: str, what: str = "An amount") -> int:
    """The amount in cents, or whatever the currency's smallest unit is. It may not be negative."""
    digits = decimal_places(currency)
    plain = isinstance(amount, Decimal) and abs(amount.adjusted()) < 40
    # A whole float prints as "500000.0", whose decimal place a currency without minor units would refuse.
    text = re.sub(r"\.0$", "", f"{amount:f}" if plain else str(amount).strip())
    match = re.fullmatch(r"([0-9]{1,18})(?:\.([0-9]+))?", text)
    if not match or len(match[2] or "") > digits:
        raise InputError(
            f"{what} must be a positive number with no thousands separators and at most {digits} decimal "
            f"places for {currency}, such as '500000', got {text!r:.40}."
        )
    return int(match[1] + (match[2] or "").ljust(digits, "0"))


def from_units(units: int, currency: str) -> Decimal:
    # Built from text, so that the caller's decimal context cannot round it.
    return Decimal(f"{units}e-{decimal_places(currency)}")
