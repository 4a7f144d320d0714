"""The one record of which payments went out, whether through a function or in a file."""

from collections.abc import Callable, Sequence
from typing import Literal

from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.entries import Route, Sent
from drdv_fl.ledger.payments import Payment
from drdv_fl.ledger.unsigned import LAST_VERSION
from drdv_fl.ledger.writing import Writer
from drdv_fl.storage.files import writable_folder, write_new

# A folder with an empty file for each payment that was accepted and is in no entry yet. One entry then serves a whole
# approval, while a crash can repeat no more than the payment that was under way.
ACCEPTED = "accepted"

Earlier = Literal["paid", "unpaid"]


def send_all(writer: Writer, send: Callable[[Payment], object], earlier: Earlier | None) -> list[Payment]:
    """Call `send` for each payment that has not gone out, and return those. `earlier` is as in `Ledger.pay`."""
    book = writer.book
    record_accepted(writer)
    unknown = _of_unknown_fate(book)
    if unknown and earlier is None:
        raise InputError(
            f"An earlier release approved entries {unknown!r:.200}, and did not record whether their payments.csv was "
            "paid. Pass earlier='paid' or earlier='unpaid', once."
        )
    for approval in unknown if earlier == "paid" else ():
        record_sent(writer, book.unsent(approval), "file")

    notes = writable_folder(writer.folder / ACCEPTED)
    accepted = []
    for approval in list(book.state.unsent):
        batch = []
        try:
            for payment in book.unsent(approval):
                send(payment)
                batch.append(payment)
                write_new(notes / f"{approval}-{payment.idempotency_key}", b"")
        finally:
            record_sent(writer, batch, "function")
            _clear_notes(writer, approval)
        accepted += batch
    return accepted


def record_accepted(writer: Writer) -> None:
    """Record the payments that were accepted before a crash."""
    noted = {path.name for path in (writer.folder / ACCEPTED).glob("*-*")}
    for approval in list(writer.book.state.unsent):
        if any(name.startswith(f"{approval}-") for name in noted):
            unsent = writer.book.unsent(approval)
            record_sent(writer, [each for each in unsent if f"{approval}-{each.idempotency_key}" in noted], "function")
            _clear_notes(writer, approval)


def record_sent(writer: Writer, payments: Sequence[Payment], route: Route) -> None:
    """Add an entry which says that these `payments`, of one approval, went out."""
    if payments:
        keys = tuple(payment.idempotency_key for payment in payments)
        writer.append(Sent(keys=keys, approval=payments[0].entry, route=route))


def _clear_notes(writer: Writer, approval: int) -> None:
    for path in (writer.folder / ACCEPTED).glob(f"{approval}-*"):
        path.unlink()


def _of_unknown_fate(book: Book) -> list[int]:
    """The approvals whose payments may have gone out in a file, from when files were not recorded.

    A ledger took one route in those days, so there are none if it recorded any payment as sent then.
    """
    approvals = [number for number in book.state.unsent if book.entry(number).version <= LAST_VERSION]
    if approvals and book.state.sent:
        first_record = min(min(numbers) for numbers in book.state.sent.values())
        if book.entry(first_record).version <= LAST_VERSION:
            return []
    return approvals
