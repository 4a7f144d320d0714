"""Amounts as whole minor units of a currency."""

import re
from decimal import Decimal

from iso4217 import Currency

from drdv_fl.definitions.errors import InputError

Amount = str | int | Decimal


class RecordedCurrency(str):
    """A code with the decimal places that a ledger recorded for it, which hold whatever ISO 4217 says later."""

    digits: int

    @classmethod
    def of(cls, code: str, amount: str) -> "RecordedCurrency":
        """The currency of a recorded `amount`, which is always written with all its decimal places."""
        currency = cls(code)
        currency.digits = len(amount.partition(".")[2])
        return currency


def decimal_places(currency: str) -> int:
    """The decimal places that ISO 4217 gives a currency: 2 for "EUR", 0 for "JPY". Raises InputError if it has none."""
    if isinstance(currency, RecordedCurrency):
        return currency.digits
    try:
        exponent: int | None = Currency(currency).exponent
    except ValueError:
        exponent = None
    if exponent is None:
        raise InputError(f"currency must be an ISO 4217 code such as 'EUR', got {currency!r:.40}.")
    return exponent


def to_units(amount: Amount, currency: str, what: str = "An amount") -> int:
    """The amount in cents, or whatever the currency's smallest unit is.

    Raises
    ------
    InputError
        If the amount is negative, is not a plain number, or has more decimal places than the currency. The message
        begins with `what`.
    """
    digits = decimal_places(currency)
    # A Decimal such as 5E+5 is written out in full, unless its exponent would make the text huge.
    can_write_out = isinstance(amount, Decimal) and abs(amount.adjusted()) < 40
    text = f"{amount:f}" if can_write_out else str(amount).strip()
    # A whole float prints as "500000.0", whose decimal place a currency without minor units would refuse.
    text = text.removesuffix(".0")
    match = re.fullmatch(r"([0-9]{1,18})(?:\.([0-9]+))?", text)
    if not match or len(match[2] or "") > digits:
        raise InputError(
            f"{what} must be a positive number with no thousands separators and at most {digits} decimal "
            f"places for {currency}, such as '500000', got {text!r:.40}."
        )
    whole, decimals = match.groups(default="")
    return int(whole + decimals.ljust(digits, "0"))


def from_units(units: int, currency: str) -> Decimal:
    """Minor units as an amount with all of the currency's decimal places."""
    # Built from text, so that the caller's decimal context cannot round it.
    return Decimal(f"{units}e-{decimal_places(currency)}")
