"""The options that ask for a credit transfer."""

import datetime

from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.ledger import Ledger
from drdv_fl.report.transfer import Payer, transfer_accounts


def payer_of(name: str | None, iban: str | None, bic: str | None, date: str | None, *, payments: bool) -> Payer | None:
    """The payer that the options describe, or None if none of them is given."""
    if (name, iban, bic, date) == (None,) * 4:
        return None
    if name is None or iban is None or not payments:
        raise InputError("A credit transfer needs both --payer and --iban, and does not go with --no-payments.")
    try:
        day = None if date is None else datetime.date.fromisoformat(date.strip())
    except ValueError:
        raise InputError(f"--date must be a day such as 2027-03-31, got {date!r:.40}.") from None
    return Payer(name, iban, bic, day)


def check_transfer(ledger: Ledger, entry: int, reason: str) -> None:
    """Raise InputError, before that draft is approved, if a credit transfer could not pay it."""
    book = ledger.written()
    orders = book.approval(entry, "", reason, {}).orders
    transfer_accounts(book.draft(entry).allocation, {party: order.payee for party, order in orders.items()})
