"""Which entry may come next in a ledger, and what it changes. Writing and verifying both go through here."""

from collections.abc import Callable, Mapping

from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.keys import Identity
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.accounts import Balance
from drdv_fl.ledger.approvers import check_signatures, takes_over
from drdv_fl.ledger.drafts import Draft, allocated, corrected
from drdv_fl.ledger.entries import Adopted, Allocated, Approved, Corrected, Discarded, Entry, Order, Sent
from drdv_fl.ledger.history import History
from drdv_fl.ledger.payments import idempotency_key
from drdv_fl.ledger.settlement import Settlement
from drdv_fl.ledger.spelling import period_key as period_key
from drdv_fl.ledger.spelling import plain_period
from drdv_fl.ledger.state import Period, State, Terms
from drdv_fl.ledger.unsigned import LAST_VERSION, UnsignedApprovals, check_unsigned_format


class Book(History):
    """A ledger's history, and the rules by which it grows. The parameters are those of `History`."""

    def __init__(self, state: State | None = None, read: Callable[[int, str], Entry] | None = None) -> None:
        super().__init__(state, read)
        self._unsigned = UnsignedApprovals()
        self._approval_of_key: dict[str, int] = {}  # entries up to version 2 name a payment by its key alone

    def add(self, entry: Entry, digest: str) -> None:
        """Add `entry`, whose hash is `digest`.

        Raises InputError unless this book could have written it next. The book is then of no further use.
        """
        state = self.state
        if entry.number != len(self) + 1:
            raise InputError(f"it holds entry {entry.number}, so entries were reordered")
        if entry.previous != self.head:
            raise InputError("it does not follow the entry before it, so one of the two was replaced")
        if entry.version < state.version:
            raise InputError("it has an earlier format than the entry before it")
        if entry.version <= LAST_VERSION:
            check_unsigned_format(entry.event)
        state.version = entry.version
        state.hashes.append(digest)
        self._entries[entry.number] = entry
        match entry.event:
            case Allocated():
                self._add_allocation(entry.number, entry.event)
            case Corrected():
                self._add_correction(entry.number, entry.event)
            case Approved():
                self._add_approval(entry.number, entry.event)
            case Discarded():
                self._discard(entry.event)
            case Adopted():
                self._adopt(entry.event.roster)
            case Sent():
                self._add_sent(entry.number, entry.event)
        if not isinstance(entry.event, Sent):
            state.changed = entry.number
        self._add_signer(entry.number, entry.signer)

    def until(self, number: int) -> "Book":
        """The book as it stood after that entry."""
        book = Book()
        for earlier in range(1, number + 1):
            book.add(self.entry(earlier), self.state.hashes[earlier - 1])
        return book

    def roster_after(self, roster: Roster | None) -> Roster | None:
        """The roster that is in force once an entry has brought `roster`. Raises InputError if it cannot be taken."""
        if self.state.terms and self.state.terms.rehearsal:
            return None
        return roster if roster and takes_over(roster, self.roster, self.state.rosters) else self.roster

    def signing_key(self, roster: Roster | None) -> str | None:
        """The key that must sign while `roster` is in force: the one that it names, or else the last one that did."""
        if roster and roster.ledger:
            return roster.ledger
        return self.signer.signing_key if self.state.signers else None

    def check_terms(self, currency: str, digits: int, rehearsal: bool) -> None:
        """Raise InputError if such a run would mix currencies, or real money and rehearsals, in a balance."""
        terms = self.state.terms
        if terms and terms != Terms(currency=currency, digits=digits, rehearsal=rehearsal):
            kind = "rehearsals" if terms.rehearsal else "real runs"
            raise InputError(f"This ledger has approved {kind} in {terms.currency}. Use another for anything else.")
        if rehearsal and self.roster and not self._is_unsigned_format:
            raise InputError("This ledger belongs to a roster, and takes no rehearsals. Use another for those.")

    def correctable(self, period: Period) -> Draft:
        """The draft that a correction of `period` changes: the approved one, or else the one that awaits approval."""
        if period.approved and period.pending:
            raise InputError(
                f"Entry {period.pending} for period {period.name!r} awaits approval. Approve or discard it first, "
                "since a correction changes only what was approved."
            )
        assert period.latest
        return self.draft(period.latest)

    def approval(self, number: int, by: str, reason: str, signatures: Mapping[str, str]) -> Approved:
        """The event that would approve that draft now, whoever signs. Raises InputError if nobody could approve it."""
        draft = self.draft(number)
        period = self.awaiting(draft)
        policy = draft.allocation.policy
        self._check_rerun(draft, period, reason)
        settlement = Settlement.of(draft, period, self.state.accounts, self.roster)
        budgets = self.state.budgets - period.budget + policy.minor_units
        if policy.minor_units < period.budget and budgets < settlement.paid_out:
            raise InputError(
                f"With this lower budget, {policy.amount(settlement.paid_out - budgets)} more would have been paid "
                "than all the budgets. First lower the amounts by a correction, and record what is returned."
            )
        payments = {name: policy.amount(units) for name, units in settlement.payments(budgets).items()}
        consortium = self.state.consortium if self.roster else self.state.hashes[0]
        earlier = sum(len(other.approvals) for other in self.state.periods if other.plain == period.plain)
        orders = {}
        for name, account in zip(settlement.names, settlement.accounts, strict=True):
            if name in payments:
                key = idempotency_key(consortium, period.plain, earlier, account, payments[name], policy.currency)
                orders[name] = Order(key=key, payee=account.payee)
        consent = {"by": by, "signatures": signatures, "roster": self.roster.fingerprint if self.roster else None}
        money = {"payments": payments, "orders": orders}
        return Approved.parse({"approves": draft.number, "reason": reason, **consent, **money})

    def awaiting(self, draft: Draft) -> Period:
        """The period of `draft`. Raises InputError unless the draft awaits approval."""
        period = self.period_of(draft.number)
        if period.pending == draft.number:
            return period
        if period.approved == draft.number:
            raise InputError(f"Entry {draft.number} is already approved. Nothing more is paid.")
        if period.latest and period.latest > draft.number:
            raise InputError(f"Entry {period.latest} has replaced entry {draft.number} for its period.")
        raise InputError(f"Entry {draft.number} was discarded, or replaced by a draft that was.")

    def balances(self) -> dict[str, Balance]:
        """Each member's totals over the approved periods, by its latest name."""
        approved = next((period.approved for period in self.state.periods if period.approved), None)
        if approved is None:
            return {}
        policy = self.draft(approved).allocation.policy
        accounts = sorted(self.state.accounts, key=lambda account: account.name)
        return {account.name: account.balance(policy) for account in accounts}

    @property
    def _is_unsigned_format(self) -> bool:
        """Whether the entry that is being added, or else the last one, is of a version up to 2."""
        return self.state.version <= LAST_VERSION

    def _check_rerun(self, draft: Draft, period: Period, reason: str) -> None:
        allocation = draft.allocation
        self.check_terms(allocation.policy.currency, allocation.policy.digits, allocation.valuation.rehearsal)
        if period.approved is None:
            # Entries up to version 2 could draft one period twice, under two spellings.
            twin = next((other for other in self.state.periods if other.approved and other.plain == period.plain), None)
            if twin:
                raise InputError(f"Period {period.name!r} was paid as {twin.name!r}. Discard entry {draft.number}.")
        elif not reason.strip() and not self._corrects(draft, period.approved):
            raise InputError(
                f"Period {self.draft(period.approved).allocation.period!r} was paid by entry {period.approved}. "
                "Approving it again needs a reason, and pays only the difference."
            )

    @staticmethod
    def _corrects(draft: Draft, number: int) -> bool:
        return any(correction.corrects == number for correction in draft.corrections)

    def _add_allocation(self, number: int, event: Allocated) -> None:
        state = self.state
        if event.rule < state.rule:
            raise InputError(f"it uses rule {event.rule}, though an entry before it uses a later one")
        state.rule = event.rule
        draft = self._drafts[number] = allocated(number, event)
        policy = draft.allocation.policy
        rehearsal = draft.allocation.valuation.rehearsal
        self.check_terms(policy.currency, policy.digits, rehearsal)
        if self._is_unsigned_format:
            self._put_in_force(event.roster)
        elif event.roster:
            self._put_in_force(self.roster_after(event.roster))
        elif not rehearsal:
            raise InputError("it records a real run without its roster")

        position = self.find_period(event.period, any_spelling=not self._is_unsigned_format)
        if position is None:
            position = len(state.periods)
            state.periods.append(Period(name=event.period, plain=plain_period(event.period)))
        state.period_of[number] = position
        state.periods[position].latest = number

    def _add_correction(self, number: int, event: Corrected) -> None:
        base = self.draft(event.corrects)
        period = self.period_of(base.number)
        expected = period.latest if self._is_unsigned_format or not period.latest else self.correctable(period).number
        if base.number != expected:
            raise InputError("A correction applies to its period's latest entry.")
        draft = self._drafts[number] = corrected(number, event, base)
        if event.returned:
            if period.approved is None:
                raise InputError(f"Period {period.name!r} is not approved. Record a return under one that is.")
            Settlement.of(draft, period, self.state.accounts, self.roster)  # raises for a return that is not due
        self.state.period_of[number] = self.state.period_of[base.number]
        period.latest = number

    def _add_approval(self, number: int, event: Approved) -> None:
        state = self.state
        draft = self.draft(event.approves)
        period = self.awaiting(draft)
        policy = draft.allocation.policy
        rehearsal = draft.allocation.valuation.rehearsal
        if self._is_unsigned_format:
            self.check_terms(policy.currency, policy.digits, rehearsal)
            self._unsigned.add(event, draft, self.draft(period.approved) if period.approved else None)
        else:
            self._check_approval(event)
        settlement = Settlement.of(draft, period, state.accounts, None if self._is_unsigned_format else self.roster)

        state.terms = Terms(currency=policy.currency, digits=policy.digits, rehearsal=rehearsal)
        state.budgets += policy.minor_units - period.budget
        state.before = state.accounts
        state.accounts = settlement.after({name: policy.units(amount) for name, amount in event.payments.items()})
        period.approved = draft.number
        period.approvals.append(number)
        period.budget = policy.minor_units
        period.earned = settlement.earned
        period.held = settlement.held
        if event.payments:
            state.unsent.append(number)
        if self._is_unsigned_format:
            self._approval_of_key |= {payment.idempotency_key: number for payment in self.payments_of(number)}

    def _check_approval(self, event: Approved) -> None:
        if event != self.approval(event.approves, event.by, event.reason, event.signatures):
            raise InputError("its payments are not what the parties were owed")
        if self.roster:
            check_signatures(event.signatures, self.roster, self.state.hashes[event.approves - 1])
        elif event.signatures or not event.by:
            raise InputError("A draft without a roster is approved by name: give --by, or by=, and no signer.")

    def _discard(self, event: Discarded) -> None:
        """A discarded correction leaves the draft that it changed, and any other draft leaves what was approved."""
        draft = self.draft(event.discards)
        period = self.awaiting(draft)
        period.latest = draft.corrections[-1].corrects if draft.corrections else period.approved

    def _adopt(self, roster: Roster) -> None:
        if self.state.terms and self.state.terms.rehearsal:
            raise InputError("This ledger has approved rehearsals, and takes no roster. Start another.")
        if not takes_over(roster, self.roster, self.state.rosters):
            raise InputError("That roster is in force already, or a later one is.")
        self._put_in_force(roster)

    def _put_in_force(self, roster: Roster | None) -> None:
        state = self.state
        if roster and roster != state.roster:
            state.roster = roster
            state.rosters.append(roster.fingerprint)
            state.consortium = state.consortium or roster.consortium

    def _add_sent(self, number: int, event: Sent) -> None:
        if self._is_unsigned_format:
            approvals = {self._approval_of_key.get(key, 0) for key in event.keys}
        else:
            approvals = {event.approval or 0}
        known = {payment.idempotency_key for approval in approvals for payment in self.payments_of(approval)}
        if not known.issuperset(event.keys):
            raise InputError("it marks a payment as sent that was never approved")
        for approval in approvals:
            self.state.sent.setdefault(approval, []).append(number)
            if approval in self.state.unsent and not self.unsent(approval):
                self.state.unsent.remove(approval)

    def _add_signer(self, number: int, signer: Identity) -> None:
        if self.signing_key(self.roster) not in (None, signer.signing_key):
            raise InputError("another key signed it than the ledger's")
        if not self.state.signers or signer.signing_key != self.signer.signing_key:
            self.state.signers[number] = signer
