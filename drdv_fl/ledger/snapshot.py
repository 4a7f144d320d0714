"""Where an allocation stands in its ledger, and each party's receipt for it."""

from dataclasses import dataclass
from decimal import Decimal
from itertools import zip_longest
from typing import Literal

from drdv_fl.identity.keys import Identity
from drdv_fl.ledger.accounts import Account, Balance, enrol, labels
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.drafts import Draft
from drdv_fl.ledger.entries import Approved, Entry
from drdv_fl.ledger.payments import Payment
from drdv_fl.ledger.signed import Signed
from drdv_fl.storage.documents import Hex32, Name

EARLIER_PERIODS = 3  # how many of them a snapshot holds


class Receipt(Signed):
    """One party's figures for one entry.

    It holds the entry's hash, which depends on every entry before it. So it shows if the ledger is later truncated or
    rewritten.
    """

    kind: Literal["drdv-fl receipt"] = "drdv-fl receipt"
    entry: int
    entry_hash: Hex32
    party: Name
    period: str
    rehearsal: bool
    approved: bool
    currency: str
    amount: Decimal
    held: Decimal
    payment: Decimal
    policy_hash: Hex32
    summary_hash: Hex32 | None

    @classmethod
    def of(cls, book: Book, number: int, party: str, signer: Identity) -> "Receipt":
        """The receipt of a party in the draft that entry `number` is or approves, for `signer` to sign."""
        draft = book.draft(number)
        event = book.entry(number).event
        payments = event.payments if isinstance(event, Approved) else {}
        allocation = draft.allocation
        sources = draft.origin.sources
        return cls(
            signer=signer,
            entry=number,
            entry_hash=book.state.hashes[number - 1],
            party=party,
            period=allocation.period,
            rehearsal=allocation.valuation.rehearsal,
            approved=isinstance(event, Approved),
            currency=allocation.policy.currency,
            amount=allocation.amounts[party],
            held=allocation.held[party],
            payment=payments.get(party, allocation.policy.amount(0)),
            policy_hash=draft.origin.policy_hash,
            summary_hash=sources.summaries.get(0, {}).get(party) if sources else None,
        )


@dataclass(frozen=True)
class ApprovedPeriod:
    """A period's name, and its approved amounts by party."""

    name: str
    amounts: dict[str, Decimal]


@dataclass(frozen=True)
class Snapshot:
    """The ledger as it stood after one entry, which is a draft or its approval. Parties are named as in that draft.

    Attributes
    ----------
    entry, entry_hash
        That entry and its SHA-256.
    draft : Draft
        The allocation that it proposes or approves.
    approval : Approved or None
        Its event, if it is an approval.
    changes : int or None
        For a draft of a period that was approved already, the number of that approval.
    payments : dict of Payment
        By party, the payments that it approves.
    earlier : list of ApprovedPeriod
        The latest few of the other approved periods, oldest first.
    earlier_count : int
        How many other approved periods there are.
    balances, before : dict of Balance
        By party, the totals over all periods that were approved by then, and before the last approval.
    """

    entry: Entry
    entry_hash: str
    draft: Draft
    approval: Approved | None
    changes: int | None
    payments: dict[str, Payment]
    earlier: list[ApprovedPeriod]
    earlier_count: int
    balances: dict[str, Balance]
    before: dict[str, Balance]

    @classmethod
    def of(cls, book: Book, number: int) -> "Snapshot":
        """The state of `book` after entry `number`. Raises InputError unless that is a draft or an approval."""
        draft = book.draft(number)
        book = book if number == book.state.changed else book.until(number)
        state = book.state
        policy = draft.allocation.policy
        _, positions = enrol(state.accounts, draft.allocation.amounts, draft.roster, update=False)
        names = labels(state.accounts, positions)
        balances = {}
        before = {}
        for name, account, earlier in zip_longest(names, state.accounts, state.before):
            balances[name] = account.balance(policy)
            before[name] = (earlier or Account(name)).balance(policy)

        own = book.period_of(draft.number)
        others = [period for period in state.periods if period.approved and period is not own]
        latest = []
        for period in others[-EARLIER_PERIODS:]:
            amounts = {names[position]: policy.amount(units) for position, units in period.earned.items()}
            latest.append(ApprovedPeriod(period.name, amounts))

        entry = book.entry(number)
        return cls(
            entry,
            state.hashes[number - 1],
            draft,
            approval=entry.event if isinstance(entry.event, Approved) else None,
            changes=own.approvals[-1] if own.approvals and own.pending else None,
            payments={payment.party: payment for payment in book.payments_of(number)},
            earlier=latest,
            earlier_count=len(others),
            balances=dict(sorted(balances.items())),
            before=before,
        )

    def payment(self, party: str) -> Decimal:
        """What this entry pays `party`, which may be nothing."""
        return self.payments[party].amount if party in self.payments else self.draft.allocation.policy.amount(0)
