"""The accounts that members are paid to: an IBAN, or any other reference of a payment system."""

import re

from stdnum import iban
from stdnum.exceptions import ValidationError

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import checked_name
from drdv_fl.definitions.spelling import folded

# Wider than an IBAN, so that one which lost or gained a character is refused, and not taken for another reference.
_MEANT_AS_IBAN = re.compile("[A-Z]{2}[0-9]{2}[A-Z0-9]{8,}|[A-Z]{1,4}[0-9]{14,}[A-Z0-9]*")


def checked_payee(payee: str, what: str) -> str:
    """`payee` as it is stored: an IBAN in capitals without spaces, and any other reference as it was typed.

    Raises InputError, with a message that starts with `what`, for a mistyped IBAN.
    """
    text = checked_name(" ".join(payee.split()) if isinstance(payee, str) else payee, what)
    if not _MEANT_AS_IBAN.fullmatch(account_of(text)):
        return text
    try:
        return checked_iban(text, what)
    except InputError as error:
        raise InputError(f"{error} If it is another kind of reference, put a word such as 'vendor' first.") from None


def checked_iban(text: str, what: str) -> str:
    """An IBAN in capitals without spaces. Raises InputError unless its country, length and check digits hold."""
    try:
        return str(iban.validate(account_of(text)))
    except ValidationError as error:
        raise InputError(f"{what}, {text!r:.60}, is not a valid IBAN. {error}") from None


def account_of(payee: str) -> str:
    """`payee` without letter case, spaces, punctuation and the label "IBAN", so that one account has one spelling."""
    return re.sub(r"[\W_]", "", folded(payee)).upper().removeprefix("IBAN")
