"""Looking up a ledger's entries, drafts, periods and payments. An entry is read only when it is asked for."""

from collections.abc import Callable

from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.keys import Identity
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.drafts import Draft, allocated, corrected
from drdv_fl.ledger.entries import Allocated, Approved, Corrected, Entry, Route, Sent
from drdv_fl.ledger.payments import Payment
from drdv_fl.ledger.spelling import period_key, plain_period
from drdv_fl.ledger.state import Period, State
from drdv_fl.ledger.unsigned import LAST_VERSION, unsigned_orders


class History:
    """The entries of a ledger, which are numbered from 1. Its length is their number.

    Parameters
    ----------
    state : State or None
        What the entries so far add up to. None for a ledger without any.
    read : callable or None
        It takes the number and the hash of an entry that `state` covers, and returns that entry.
    """

    def __init__(self, state: State | None = None, read: Callable[[int, str], Entry] | None = None) -> None:
        self.state = state or State()
        self._read = read
        self._entries: dict[int, Entry] = {}
        self._drafts: dict[int, Draft] = {}

    def __len__(self) -> int:
        return len(self.state.hashes)

    @property
    def head(self) -> str:
        """The hash of the last entry, or "" if there is none."""
        return self.state.hashes[-1] if self.state.hashes else ""

    @property
    def signer(self) -> Identity:
        """The key that signed the last entry."""
        return self.state.signers[max(self.state.signers)]

    @property
    def roster(self) -> Roster | None:
        """The roster in force. A ledger of rehearsals has none."""
        terms = self.state.terms
        return None if terms and terms.rehearsal else self.state.roster

    @property
    def entries(self) -> list[Entry]:
        """Every entry, oldest first."""
        return [self.entry(number) for number in range(1, len(self) + 1)]

    @property
    def drafts(self) -> dict[int, Draft]:
        """Every allocation and correction, by entry number."""
        return {number: self.draft(number) for number in self.state.period_of}

    @property
    def approvals(self) -> list[int]:
        """The numbers of all approvals, oldest first."""
        return sorted(number for period in self.state.periods for number in period.approvals)

    @property
    def payments(self) -> list[Payment]:
        """The payments of all approvals, oldest first."""
        return [payment for number in self.approvals for payment in self.payments_of(number)]

    def entry(self, number: int) -> Entry:
        """Raises InputError if the ledger has no such entry."""
        if not (isinstance(number, int) and 0 < number <= len(self)):
            raise InputError(f"The ledger has entries 1 to {len(self)}, and no entry {number!r:.40}.")
        if number not in self._entries:
            assert self._read
            self._entries[number] = self._read(number, self.state.hashes[number - 1])
        return self._entries[number]

    def draft(self, number: int) -> Draft:
        """The draft that an entry is, or approves."""
        event = self.entry(number).event
        if isinstance(event, Approved):
            number = event.approves
        if number not in self.state.period_of:
            latest = [period.latest for period in self.state.periods if period.latest]
            raise InputError(f"Entry {number} is not an allocation. The latest allocations are {latest[-20:]}.")
        # Go back through the corrections to a draft that is known, and build from there.
        missing = []
        while number not in self._drafts and isinstance(event := self.entry(number).event, Corrected):
            missing.append((number, event))
            number = event.corrects
        if number not in self._drafts:
            assert isinstance(event, Allocated)
            self._drafts[number] = allocated(number, event)
        draft = self._drafts[number]
        for later, correction in reversed(missing):
            draft = self._drafts[later] = corrected(later, correction, draft)
        return draft

    def period_of(self, draft: int) -> Period:
        """The period of the draft with that number."""
        return self.state.periods[self.state.period_of[draft]]

    def find_period(self, name: str, *, any_spelling: bool = True) -> int | None:
        """The position of the period of that name, if the ledger has it.

        Entries up to version 2 may hold one period under two spellings. An approved one is then preferred, and next
        the one that is spelled as `name` is.
        """
        periods = self.state.periods
        plain = plain_period(name)
        alike = [position for position, period in enumerate(periods) if period.plain == plain]
        exact = [position for position in alike if period_key(periods[position].name) == period_key(name)]
        if not any_spelling:
            return next(iter(exact), None)
        return min(alike, key=lambda position: (not periods[position].approved, position not in exact), default=None)

    def payments_of(self, number: int) -> list[Payment]:
        """The payments that entry `number` approves. There are none unless it is an approval."""
        entry = self.entry(number)
        event = entry.event
        if not isinstance(event, Approved):
            return []
        draft = self.draft(event.approves)
        orders = event.orders
        if entry.version <= LAST_VERSION:
            earlier = [self.entry(other).event for other in self.period_of(draft.number).approvals if other < number]
            approvals = [other for other in earlier if isinstance(other, Approved)]
            orders = unsigned_orders(event, draft, approvals, self.state.hashes[0])
        allocation = draft.allocation
        return [
            Payment(
                idempotency_key=orders[name].key,
                party=name,
                amount=amount,
                currency=str(allocation.policy.currency),
                period=allocation.period,
                entry=number,
                rehearsal=allocation.valuation.rehearsal,
                payee=orders[name].payee,
            )
            for name, amount in event.payments.items()
        ]

    def routes(self, approval: int) -> dict[str, Route]:
        """By idempotency key, how the payments of that approval went out, for those that have."""
        routes: dict[str, Route] = {}
        for number in self.state.sent.get(approval, ()):
            event = self.entry(number).event
            assert isinstance(event, Sent)
            routes |= dict.fromkeys(event.keys, event.route)
        return routes

    def unsent(self, approval: int) -> list[Payment]:
        """The payments of that approval which have not gone out."""
        gone = self.routes(approval)
        return [payment for payment in self.payments_of(approval) if payment.idempotency_key not in gone]
