"""An approval's payments, and the keys by which a payment system knows each of them."""

import json
from dataclasses import dataclass
from decimal import Decimal

from drdv_fl.ledger.accounts import Account
from drdv_fl.ledger.signed import sha256

KEY_LENGTH = 32  # ISO 20022 allows 35 characters for a payment's reference


@dataclass(frozen=True)
class Payment:
    """Money to send to one party.

    Attributes
    ----------
    idempotency_key : str
        A payment system must carry out each key once, however often it is told.
    party : str
        The party's name in the roster.
    amount : Decimal
        What it is owed over all approved periods, as far as their budgets reach. It is always above 0.
    currency : str
        An ISO 4217 code.
    period : str
        The period whose approval made the payment.
    entry : int
        The number of that approval in the ledger.
    rehearsal : bool
        If true, the keys came from a public seed, and no money may be sent.
    payee : str
        The roster's reference for the party's account, or "" if it has none.
    """

    idempotency_key: str
    party: str
    amount: Decimal
    currency: str
    period: str
    entry: int
    rehearsal: bool
    payee: str


def idempotency_key(
    consortium: str, period: str, earlier: int, account: Account, amount: Decimal, currency: str
) -> str:
    """The key of a payment to `account`, by the approval that follows `earlier` ones of `period`.

    It depends on what is paid and not on the entry, so the same payment gets the same key even in a ledger that lost
    its approval, and any other payment gets another.
    """
    member = account.keys[0] if account.keys else account.name
    payment = [consortium, period, earlier, member, str(amount), currency]
    return sha256(json.dumps(payment).encode())[:KEY_LENGTH]
