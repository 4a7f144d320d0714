"""Where an allocation stands in its ledger, and each party's receipt for it."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from drdv_fl.ledger.book import Balance, Book, Draft, Payment
from drdv_fl.ledger.entries import Approved, Entry
from drdv_fl.ledger.signed import Signed
from drdv_fl.storage.documents import Hex32, Name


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


@dataclass(frozen=True)
class Snapshot:
    """The ledger as it stood after one entry, which is a draft or its approval.

    Attributes
    ----------
    entry, entry_hash
        That entry and its SHA-256.
    draft : Draft
        The allocation that it proposes or approves.
    approval : Approved or None
        Its event, if it is an approval.
    payments : dict of Payment
        By party, the payments that it approves.
    earlier : list of Draft
        The other approved periods, oldest first.
    balances : dict of Balance
        By party, the totals over all periods that were approved by then.
    """

    entry: Entry
    entry_hash: str
    draft: Draft
    approval: Approved | None
    payments: dict[str, Payment]
    earlier: list[Draft]
    balances: dict[str, Balance]

    @classmethod
    def of(cls, book: Book, number: int) -> "Snapshot":
        """The state of `book` after entry `number`. Raises InputError unless that is a draft or an approval."""
        draft = book.draft(number)
        book = book if number == len(book.entries) else book.until(number)
        entry = book.entries[-1]
        return cls(
            entry,
            book.head,
            draft,
            approval=entry.event if isinstance(entry.event, Approved) else None,
            payments={payment.party: payment for payment in book.payments if payment.entry == number},
            earlier=[other for period, other in book.approved.items() if period != draft.period],
            balances=book.balances(),
        )

    def receipt(self, party: str) -> Receipt:
        """The receipt of a party in the allocation, not yet signed."""
        allocation = self.draft.allocation
        sources = self.draft.origin.sources
        nothing = allocation.policy.amount(0)
        return Receipt(
            signer=self.entry.signer,
            entry=self.entry.number,
            entry_hash=self.entry_hash,
            party=party,
            period=allocation.period,
            rehearsal=allocation.valuation.rehearsal,
            approved=self.approval is not None,
            currency=allocation.policy.currency,
            amount=allocation.amounts[party],
            held=allocation.held[party],
            payment=self.payments[party].amount if party in self.payments else nothing,
            policy_hash=self.draft.origin.policy_hash,
            summary_hash=sources.summaries.get(0, {}).get(party) if sources else None,
        )
