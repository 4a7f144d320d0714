"""The approvals of entries up to version 2, which no approver signed.

They paid each exact name all that it was owed, whatever the budgets, and stored no idempotency keys. They are checked
by those rules, and then count in the accounts like any other.
"""

from collections import Counter
from collections.abc import Iterable

from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.drafts import Draft
from drdv_fl.ledger.entries import Allocated, Approved, Corrected, Event, Order, Sent
from drdv_fl.ledger.payments import KEY_LENGTH
from drdv_fl.ledger.signed import sha256
from drdv_fl.ledger.spelling import period_key

LAST_VERSION = 2


def check_unsigned_format(event: Event) -> None:
    """Raise InputError if `event` holds anything of a later version, which would escape that version's checks."""
    match event:
        case Allocated():
            fits = event.roster is None or event.roster.version <= LAST_VERSION
        case Corrected():
            fits = not event.returned
        case Approved():
            fits = not (event.signatures or event.orders or event.roster)
        case _:
            fits = isinstance(event, Sent)
    if not fits:
        raise InputError("it holds what its version of the format did not have")


class UnsignedApprovals:
    """What each name is owed under such approvals, in minor units. It is below 0 for one that was overpaid."""

    def __init__(self) -> None:
        self._owed: Counter[str] = Counter()

    def add(self, event: Approved, draft: Draft, replaced: Draft | None) -> None:
        """Count the approval of `draft`, in place of the period's `replaced` one. Raises InputError if it is wrong."""
        self._owed.update(draft.allocation.units.amounts)
        if replaced:
            self._owed.subtract(replaced.allocation.units.amounts)
        due = +self._owed  # those above 0
        if event.payments != {name: draft.allocation.policy.amount(units) for name, units in due.items()}:
            raise InputError("its payments are not what the parties were owed")
        self._owed.subtract(due)


def unsigned_orders(event: Approved, draft: Draft, earlier: Iterable[Approved], first_hash: str) -> dict[str, Order]:
    """The keys and payees that such an approval gave its payments, after the `earlier` approvals of its period."""
    consortium = draft.origin.sources.consortium if draft.origin.sources else first_hash
    times_paid = Counter(name for approval in earlier for name in approval.payments)
    payees = {member.name: member.payee for member in draft.roster.members} if draft.roster else {}
    orders = {}
    for name in event.payments:
        identity = "\n".join([consortium, period_key(draft.allocation.period), name, str(times_paid[name])])
        orders[name] = Order(key=sha256(identity.encode())[:KEY_LENGTH], payee=payees.get(name) or "")
    return orders
