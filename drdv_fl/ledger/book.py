"""What a ledger's entries add up to, and which entry may come next. Writing and verifying both go through here."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.identity.roster import Member
from drdv_fl.ledger.entries import Allocated, Approved, Corrected, Entry, Event, Sent
from drdv_fl.ledger.scores import EARLIER_RULES, rule_constants, valuation_of
from drdv_fl.ledger.signed import sha256
from drdv_fl.rewards.allocation import Allocation, allocate
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.rule.valuation import Valuation


@dataclass(frozen=True)
class Draft:
    """An allocation as an entry proposes it.

    Attributes
    ----------
    number : int
        That entry's number.
    allocation : Allocation
        The amounts, after all of `corrections`.
    origin : Allocated
        The event that recorded the scores, the policy and the amounts before any correction.
    corrections : tuple of Corrected
        The changes that were made by hand since then, oldest first.
    """

    number: int
    allocation: Allocation
    origin: Allocated
    corrections: tuple[Corrected, ...] = ()

    @property
    def period(self) -> str:
        """The period's name as `period_key` spells it."""
        return period_key(self.allocation.period)

    @property
    def valuations(self) -> dict[int, Valuation]:
        """By round. That of round 0 is the one before training."""
        return {0: self.allocation.valuation} | self.allocation.checkpoints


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
        What it is still owed over all approved periods, in `currency`. It is always above 0.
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


@dataclass(frozen=True)
class Balance:
    """A party's totals over the approved periods. What it was overpaid is deducted from its next payment."""

    earned: Decimal
    paid: Decimal
    overpaid: Decimal


def period_key(period: str) -> str:
    """A period's name without differences of letter case or spacing, so that it cannot be paid under two spellings."""
    return " ".join(period.casefold().split())


class Book:
    """The state of a ledger, built by adding its entries in order.

    Attributes
    ----------
    entries, hashes : list
        Each entry and its SHA-256. Entry n is at index n - 1.
    drafts : dict of Draft
        Every allocation and correction, by entry number.
    latest, approved : dict of Draft
        Each period's latest draft, and its latest approved one, by `period_key`.
    payments : list of Payment
        Those of all approvals, oldest first.
    sent : set of str
        The idempotency keys that a payment system has accepted.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.hashes: list[str] = []
        self.drafts: dict[int, Draft] = {}
        self.latest: dict[str, Draft] = {}
        self.approved: dict[str, Draft] = {}
        self.payments: list[Payment] = []
        self.sent: set[str] = set()

    def add(self, entry: Entry, digest: str) -> None:
        """Add `entry`, whose hash is `digest`. Raises InputError unless this book could have written it next."""
        if entry.number != len(self.entries) + 1:
            raise InputError(f"it holds entry {entry.number}, so entries were reordered")
        if entry.previous != self.head:
            raise InputError("it does not follow the entry before it, so one of the two was replaced")
        if self.entries and entry.signer != self.entries[0].signer:
            raise InputError("another key signed it than the one that signed entry 1")
        self.apply(entry.number, entry.event)
        self.entries.append(entry)
        self.hashes.append(digest)

    def apply(self, number: int, event: Event) -> None:
        """Check and apply the `event` of entry `number`, without listing the entry. Raises InputError."""
        if isinstance(event, Sent):
            approved_keys = {payment.idempotency_key for payment in self.payments}
            if not approved_keys.issuperset(event.keys):
                raise InputError("it marks a payment as sent that was never approved")
            self.sent.update(event.keys)
        elif isinstance(event, Approved):
            if event != self.approval(event.approves, event.by, event.reason):
                raise InputError("its payments are not what the parties were owed")
            draft = self.drafts[event.approves]
            self.approved[draft.period] = draft
            self.payments += self._payments(number, draft, event.payments)
        else:
            draft = self._allocated(number, event) if isinstance(event, Allocated) else self._corrected(number, event)
            self.drafts[number] = draft
            self.latest[draft.period] = draft

    @property
    def head(self) -> str:
        """The hash of the last entry, or "" if there is none."""
        return self.hashes[-1] if self.hashes else ""

    def until(self, number: int) -> "Book":
        """The book as it stood after that entry."""
        book = Book()
        for entry, digest in zip(self.entries[:number], self.hashes, strict=False):
            book.add(entry, digest)
        return book

    def draft(self, number: int) -> Draft:
        """The draft that an entry is, or approves."""
        event = self.entries[number - 1].event if 0 < number <= len(self.entries) else None
        draft = self.drafts.get(event.approves if isinstance(event, Approved) else number)
        if draft is None:
            raise InputError(f"Entry {number} is not an allocation. The allocations are {list(self.drafts)!r:.200}.")
        return draft

    def check_terms(self, currency: str, rehearsal: bool) -> None:
        """Raise InputError if approving such a run would mix currencies, or real money and rehearsals, in a balance."""
        for draft in self.approved.values():
            approved_currency = draft.allocation.policy.currency
            approved_rehearsal = draft.allocation.valuation.rehearsal
            if approved_currency != currency or approved_rehearsal != rehearsal:
                kind = "rehearsals" if approved_rehearsal else "real runs"
                raise InputError(
                    f"This ledger has approved {kind} in {approved_currency}. Use another for anything else."
                )

    def approval(self, number: int, by: str, reason: str) -> Approved:
        """The event that would approve that draft now. Raises InputError if it cannot be approved.

        Each party is paid what it has earned in all periods, less what it was already paid.
        """
        draft = self.draft(number)
        policy = draft.allocation.policy
        before = self.approved.get(draft.period)
        latest = self.latest[draft.period]
        if before is draft:
            raise InputError(f"Entry {draft.number} is already approved. Nothing more is paid.")
        if latest is not draft:
            raise InputError(f"Entry {latest.number} has replaced entry {draft.number} for its period.")
        if before and not draft.corrections and not reason.strip():
            raise InputError(
                f"Period {draft.allocation.period!r} was paid by entry {before.number}. "
                "Approving it again needs a reason, and pays only the difference."
            )
        self.check_terms(policy.currency, draft.allocation.valuation.rehearsal)
        self._check_names(draft)
        # Subtracting counters drops what is not above 0, so a party that was overpaid gets no payment.
        owed = _earned(self.approved | {draft.period: draft}) - self._paid(policy)
        payments = {name: policy.amount(units) for name, units in sorted(owed.items())}
        return Approved.parse({"approves": draft.number, "by": by, "reason": reason, "payments": payments})

    def balances(self) -> dict[str, Balance]:
        """Each party's totals over the approved periods, by name."""
        if not self.approved:
            return {}
        policy = next(iter(self.approved.values())).allocation.policy
        earned = _earned(self.approved)
        paid = self._paid(policy)
        return {
            name: Balance(
                earned=policy.amount(earned[name]),
                paid=policy.amount(paid[name]),
                overpaid=policy.amount(paid[name] - earned[name]),
            )
            for name in sorted({*earned, *paid})
        }

    def _allocated(self, number: int, event: Allocated) -> Draft:
        """The draft of an allocation, whose amounts are computed again from its scores and its policy."""
        if event.rule not in (*EARLIER_RULES, RULE.number):
            raise InputError(f"it uses version {event.rule} of the rule, which a later release has, so upgrade drdv-fl")
        if event.rule == RULE.number and event.constants != rule_constants():
            raise InputError(f"the constants that it records are not those of rule {RULE.number}")
        if any(draft.origin.rule > event.rule for draft in self.drafts.values()):
            raise InputError(f"it uses rule {event.rule}, though an entry before it uses a later one")
        policy = RewardPolicy.from_terms(event.policy)
        if policy.fingerprint != event.policy_hash:
            raise InputError("its policy is not the one whose hash it records")
        try:
            valuations = {
                server_round: valuation_of(scores, event.rule) for server_round, scores in event.scores.items()
            }
            before_training = valuations.pop(0)
            allocation = allocate(before_training, policy, period=event.period, checkpoints=valuations)
        except (ValueError, LookupError, ArithmeticError, TypeError, AttributeError) as error:
            raise InputError(f"its scores cannot be used ({error!r:.200})") from None
        if (allocation.amounts, allocation.held, allocation.reserve) != (event.amounts, event.held, event.reserve):
            raise InputError("its amounts do not follow from its shares and its policy")
        if event.sources and not event.sources.match(event.period, allocation.valuation.rehearsal):
            raise InputError("its roster or its period is not the one that the parties signed")
        self.check_terms(policy.currency, allocation.valuation.rehearsal)
        return Draft(number, allocation, event)

    def _corrected(self, number: int, event: Corrected) -> Draft:
        draft = self.draft(event.corrects)
        old = draft.allocation
        policy = old.policy
        if not event.reason.strip() or not event.amounts or self.latest[draft.period] is not draft:
            raise InputError("A correction needs a reason and a change, and applies to its period's latest entry.")
        for name in event.amounts:
            if name not in old.amounts:
                raise InputError(f"Period {old.period!r} has no party {name!r}. It has {list(old.amounts)!r:.400}.")
        for name, still_held in event.held.items():
            if name not in event.amounts or not 0 <= still_held <= old.held[name]:
                raise InputError("A correction can keep money held for a party that it changes, but cannot hold more.")
        # Setting a party's amount settles what was held for it, unless the correction keeps that.
        amounts = old.amounts | event.amounts
        held = old.held | dict.fromkeys(event.amounts, policy.amount(0)) | event.held
        total = sum(map(policy.units, [*amounts.values(), *held.values()]))
        over = total - policy.minor_units
        if over > 0:
            raise InputError(f"With what is held for others, that is {policy.amount(over)} more than the budget.")
        allocation = replace(old, amounts=amounts, held=held, intervals={})
        return Draft(number, allocation, draft.origin, (*draft.corrections, event))

    def _check_names(self, draft: Draft) -> None:
        """Balances go by name, so a member that came back under another would be paid again."""
        paid_as = {}
        for approved in self.approved.values():
            paid_as.update({member.signing_key: member.name for member in _members(approved)})
        for member in _members(draft):
            old_name = paid_as.get(member.signing_key, member.name)
            if old_name != member.name:
                raise InputError(f"The key of {member.name!r} was paid as {old_name!r}. A member must keep its name.")

    def _paid(self, policy: RewardPolicy) -> Counter[str]:
        """The minor units of all approved payments, by party."""
        paid: Counter[str] = Counter()
        for payment in self.payments:
            paid[payment.party] += policy.units(payment.amount)
        return paid

    def _payments(self, number: int, draft: Draft, amounts: Mapping[str, Decimal]) -> list[Payment]:
        # A key depends on the roster and not on the ledger, so a rerun into a new ledger repeats it.
        consortium = draft.origin.sources.consortium if draft.origin.sources else self.hashes[0]
        earlier = Counter(payment.party for payment in self.payments if period_key(payment.period) == draft.period)
        allocation = draft.allocation
        payees = {member.name: member.payee for member in _members(draft)}
        payments = []
        for name, amount in amounts.items():
            identity = "\n".join([consortium, draft.period, name, str(earlier[name])])
            payment = Payment(
                idempotency_key=sha256(identity.encode())[:32],
                party=name,
                amount=amount,
                currency=allocation.policy.currency,
                period=allocation.period,
                entry=number,
                rehearsal=allocation.valuation.rehearsal,
                payee=payees.get(name) or "",
            )
            payments.append(payment)
        return payments


def _earned(drafts: Mapping[str, Draft]) -> Counter[str]:
    """The minor units that all `drafts` give each party."""
    earned: Counter[str] = Counter()
    for draft in drafts.values():
        policy = draft.allocation.policy
        earned.update({name: policy.units(amount) for name, amount in draft.allocation.amounts.items()})
    return earned


def _members(draft: Draft) -> tuple[Member, ...]:
    sources = draft.origin.sources
    return sources.roster.members if sources and sources.roster else ()
