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
    """An allocation as an entry proposes it."""

    number: int
    allocation: Allocation
    origin: Allocated
    corrections: tuple[Corrected, ...] = ()

    @property
    def period(self) -> str:
        return period_key(self.allocation.period)

    @property
    def valuations(self) -> dict[int, Valuation]:
        """By round. That of round 0 is the one before training."""
        return {0: self.allocation.valuation} | self.allocation.checkpoints


@dataclass(frozen=True)
class Payment:
    """Money to send. A payment system must carry out each `idempotency_key` once, however often it is told."""

    idempotency_key: str
    party: str
    amount: Decimal
    currency: str
    period: str
    entry: int
    rehearsal: bool
    payee: str  # the roster's reference for the party, if it has one


@dataclass(frozen=True)
class Balance:
    """A party's totals over the approved periods. What a correction took back is set against its next payment."""

    earned: Decimal
    paid: Decimal
    overpaid: Decimal


def period_key(period: str) -> str:
    """Two spellings of a period must not be paid as two periods."""
    return " ".join(period.casefold().split())


class Book:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.hashes: list[str] = []
        self.drafts: dict[int, Draft] = {}
        self.latest: dict[str, Draft] = {}  # by period
        self.approved: dict[str, Draft] = {}
        self.payments: list[Payment] = []
        self.sent: set[str] = set()

    def add(self, entry: Entry, digest: str) -> None:
        """Raises InputError unless `entry` is what this book would have written next."""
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
        if isinstance(event, Sent):
            if not {payment.idempotency_key for payment in self.payments}.issuperset(event.keys):
                raise InputError("it marks a payment as sent that was never approved")
            self.sent.update(event.keys)
        elif isinstance(event, Approved):
            if event != self.approval(event.approves, event.by, event.reason):
                raise InputError("its payments are not what the parties were owed")
            draft = self.approved[self.drafts[event.approves].period] = self.drafts[event.approves]
            self.payments += self._payments(number, draft, event.payments)
        else:
            draft = self._allocated(number, event) if isinstance(event, Allocated) else self._corrected(number, event)
            self.drafts[number] = self.latest[draft.period] = draft

    @property
    def head(self) -> str:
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
        if (draft := self.drafts.get(event.approves if isinstance(event, Approved) else number)) is None:
            raise InputError(f"Entry {number} is no allocation. The allocations are {list(self.drafts)!r:.200}.")
        return draft

    def check_terms(self, currency: str, rehearsal: bool) -> None:
        """Balances need one currency, and must not mix real money with rehearsals."""
        for draft in self.approved.values():
            kept = draft.allocation.policy.currency, draft.allocation.valuation.rehearsal
            if kept != (currency, rehearsal):
                kind = "rehearsals" if kept[1] else "real runs"
                raise InputError(f"This ledger has approved {kind} in {kept[0]}. Use another for anything else.")

    def approval(self, number: int, by: str, reason: str) -> Approved:
        """Each party is paid what it has earned in all periods, less what it has had."""
        draft = self.draft(number)
        policy, before = draft.allocation.policy, self.approved.get(draft.period)
        if before is draft:
            raise InputError(f"Entry {draft.number} is already approved. Nothing more is paid.")
        if (latest := self.latest[draft.period]) is not draft:
            raise InputError(f"Entry {latest.number} has replaced entry {draft.number} for its period.")
        if before and not draft.corrections and not reason.strip():
            raise InputError(
                f"Period {draft.allocation.period!r} was paid by entry {before.number}. "
                "Approving it again needs a reason, and pays only the difference."
            )
        self.check_terms(policy.currency, draft.allocation.valuation.rehearsal)
        self._check_names(draft)
        owed = _earned(self.approved | {draft.period: draft}) - self._paid(policy)
        payments = {name: policy.amount(units) for name, units in sorted(owed.items())}
        return Approved.parse({"approves": draft.number, "by": by, "reason": reason, "payments": payments})

    def balances(self) -> dict[str, Balance]:
        if not self.approved:
            return {}
        policy = next(iter(self.approved.values())).allocation.policy
        earned, paid = _earned(self.approved), self._paid(policy)
        return {
            name: Balance(*map(policy.amount, (earned[name], paid[name], paid[name] - earned[name])))
            for name in sorted({*earned, *paid})
        }

    def _allocated(self, number: int, event: Allocated) -> Draft:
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
            checkpoints = {server_round: valuation_of(x, event.rule) for server_round, x in event.scores.items()}
            allocation = allocate(checkpoints.pop(0), policy, period=event.period, checkpoints=checkpoints)
        except (ValueError, LookupError, ArithmeticError, TypeError, AttributeError) as error:
            raise InputError(f"its scores cannot be used ({error!r:.200})") from None
        if (allocation.amounts, allocation.held, allocation.reserve) != (event.amounts, event.held, event.reserve):
            raise InputError("its amounts do not follow from its shares and its policy")
        if event.sources and not event.sources.fit(event.period, allocation.valuation.rehearsal):
            raise InputError("its roster or its period is not the one that the parties signed")
        self.check_terms(policy.currency, allocation.valuation.rehearsal)
        return Draft(number, allocation, event)

    def _corrected(self, number: int, event: Corrected) -> Draft:
        draft = self.draft(event.corrects)
        old, policy = draft.allocation, draft.allocation.policy
        if not event.reason.strip() or not event.amounts or self.latest[draft.period] is not draft:
            raise InputError("A correction needs a reason and a change, and applies to its period's latest entry.")
        if unknown := [name for name in event.amounts if name not in old.amounts]:
            raise InputError(f"Period {old.period!r} has no party {unknown[0]!r}. It has {list(old.amounts)!r:.400}.")
        if any(name not in event.amounts or not 0 <= x <= old.held[name] for name, x in event.held.items()):
            raise InputError("A correction can keep money held for a party that it changes, but cannot hold more.")
        # Setting a party's amount settles what was held for it, unless the correction keeps that.
        amounts = old.amounts | event.amounts
        held = old.held | dict.fromkeys(event.amounts, policy.amount(0)) | event.held
        if (over := sum(map(policy.units, [*amounts.values(), *held.values()])) - policy.minor_units) > 0:
            raise InputError(f"With what is held for others, that is {policy.amount(over)} more than the budget.")
        allocation = replace(old, amounts=amounts, held=held, intervals={})
        return Draft(number, allocation, draft.origin, (*draft.corrections, event))

    def _check_names(self, draft: Draft) -> None:
        """Balances go by name, so a member that came back under another would be paid again."""
        known = {member.signing_key: member.name for old in self.approved.values() for member in _members(old)}
        for key, name in ((member.signing_key, member.name) for member in _members(draft)):
            if known.get(key, name) != name:
                raise InputError(f"The key of {name!r} was paid as {known[key]!r}. A member must keep its name.")

    def _paid(self, policy: RewardPolicy) -> Counter[str]:
        paid: Counter[str] = Counter()
        for payment in self.payments:
            paid[payment.party] += policy.units(payment.amount)
        return paid

    def _payments(self, number: int, draft: Draft, amounts: Mapping[str, Decimal]) -> list[Payment]:
        # A key depends on the roster and not on the ledger, so a rerun into a new ledger repeats it.
        consortium = draft.origin.sources.consortium if draft.origin.sources else self.hashes[0]
        earlier = Counter(payment.party for payment in self.payments if period_key(payment.period) == draft.period)
        a, payees = draft.allocation, {member.name: member.payee for member in _members(draft)}
        return [
            Payment(
                sha256("\n".join([consortium, draft.period, name, str(earlier[name])]).encode())[:32],
                *(name, amount, a.policy.currency, a.period, number, a.valuation.rehearsal, payees.get(name) or ""),
            )
            for name, amount in amounts.items()
        ]


def _earned(drafts: Mapping[str, Draft]) -> Counter[str]:
    earned: Counter[str] = Counter()
    for draft in drafts.values():
        earned.update({name: draft.allocation.policy.units(x) for name, x in draft.allocation.amounts.items()})
    return earned


def _members(draft: Draft) -> tuple[Member, ...]:
    sources = draft.origin.sources
    return sources.roster.members if sources and sources.roster else ()
