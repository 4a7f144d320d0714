"""Approvals as a double-entry journal, for the payer's books."""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, fields
from decimal import Decimal

from drdv_fl.ledger.book import Book
from drdv_fl.ledger.entries import Approved
from drdv_fl.ledger.snapshot import Snapshot
from drdv_fl.report.spreadsheet import csv_text

# Each account's name and its class.
REWARDS = ("Data rewards", "expense")
OWED = ("Owed to members", "liability")
HELD = ("Held for members", "liability")
OVERPAID = ("Overpaid to members", "asset")
BANK = ("Bank clearing", "asset")


@dataclass(frozen=True)
class Posting:
    """One line of the journal. The field names are its columns, which docs/outputs.md explains."""

    date: str
    entry: int
    period: str
    transaction: str
    party: str
    account: str
    type: str
    debit: Decimal
    credit: Decimal
    currency: str
    reference: str
    rehearsal: bool


def journal_csv(snapshots: Iterable[Snapshot]) -> str:
    """The text of the journal of these approvals."""
    rows = (astuple(posting) for snapshot in snapshots for posting in postings(snapshot))
    return csv_text([field.name for field in fields(Posting)], rows)


def approvals(book: Book) -> Iterator[Snapshot]:
    """The snapshot of each approval in `book`, oldest first, from one pass over its entries."""
    replayed = Book()
    for entry, digest in zip(book.entries, book.state.hashes, strict=True):
        replayed.add(entry, digest)
        if isinstance(entry.event, Approved):
            yield Snapshot.of(replayed, entry.number)


def postings(snapshot: Snapshot) -> Iterator[Posting]:
    """What an approval changes in the books. The debits and the credits of each party's transaction are equal."""
    allocation = snapshot.draft.allocation
    policy = allocation.policy
    for party in snapshot.balances:
        payment = snapshot.payments.get(party)
        for transaction, debits in _transactions(snapshot, party).items():
            for (account, kind), units in debits.items():
                if units:
                    yield Posting(
                        date=snapshot.entry.time[:10],
                        entry=snapshot.entry.number,
                        period=allocation.period,
                        transaction=transaction,
                        party=party,
                        account=account,
                        type=kind,
                        debit=policy.amount(max(0, units)),
                        credit=policy.amount(max(0, -units)),
                        currency=str(policy.currency),
                        reference=payment.idempotency_key if payment and transaction == "payment" else "",
                        rehearsal=allocation.valuation.rehearsal,
                    )


def _transactions(snapshot: Snapshot, party: str) -> dict[str, dict[tuple[str, str], int]]:
    """By transaction and account, the minor units to debit for `party`. A credit is below 0."""
    units = snapshot.draft.allocation.policy.units

    def rise(total: str) -> int:
        return units(getattr(snapshot.balances[party], total)) - units(getattr(snapshot.before[party], total))

    paid = rise("paid")
    returned = rise("returned")
    return {
        "reward": {
            REWARDS: rise("earned") + rise("held"),
            OVERPAID: rise("overpaid") + returned,
            HELD: -rise("held"),
            OWED: -rise("owed") - paid,
        },
        "return": {BANK: returned, OVERPAID: -returned},
        "payment": {OWED: paid, BANK: -paid},
    }
