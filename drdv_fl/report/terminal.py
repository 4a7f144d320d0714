"""Allocations and ledgers for the terminal. Users' text goes in as `Text`, which Rich does not read as markup."""

from collections.abc import Iterable, Mapping
from decimal import Decimal

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from drdv_fl.ledger.book import Book
from drdv_fl.ledger.entries import Adopted, Approved, Discarded, Entry, Sent
from drdv_fl.ledger.snapshot import Snapshot
from drdv_fl.report.content import (
    balance_statements,
    drge_change,
    evidence_statement,
    lacking_statements,
    lines,
    outlook_statements,
    reserve_statements,
    stamps,
)
from drdv_fl.rewards.allocation import Allocation


def terminal_report(allocation: Allocation, snapshot: Snapshot | None = None) -> Group:
    """The table of amounts and the sentences that explain it. `snapshot` is None outside a ledger."""
    reasons = {line.status: line.reason for line in lines(allocation) if line.reason}
    legend = [Text.assemble((status, "yellow"), f": {reason}") for status, reason in reasons.items()]
    statements = [*lacking_statements(allocation), *reserve_statements(allocation), *balance_statements(snapshot)]
    statements += [evidence_statement(allocation), *outlook_statements(allocation)]
    return Group(_amounts_table(allocation, snapshot), *legend, *map(Text, statements), *_stamps(allocation, snapshot))


def _amounts_table(allocation: Allocation, snapshot: Snapshot | None) -> Table:
    """Each party's amount and status."""
    listed = lines(allocation)
    figures = {"Patients": [f"{line.patients:,}" for line in listed]}
    if any(line.rows != line.patients for line in listed):
        figures["Rows"] = [f"{line.rows:,}" for line in listed]
    figures[f"Amount ({allocation.policy.currency})"] = [f"{line.amount:,}" for line in listed]
    if snapshot and snapshot.approval:
        figures["Pay now"] = [f"{snapshot.payment(line.party):,}" for line in listed]
    elif allocation.intervals:
        figures["95% interval"] = [f"{line.low:,.0f}-{line.high:,.0f}" for line in listed]
    if any(allocation.held.values()):
        figures["Held"] = [f"{line.held:,}" for line in listed]
    statuses = [Text(line.status, style="yellow" if line.reason else "") for line in listed]
    return _table([line.party for line in listed], figures, statuses)


def comparison(recorded: Allocation, other: Allocation) -> Group:
    """A table of the `recorded` amounts beside those that another policy gives the same parties."""
    names = [line.party for line in lines(other)]
    before = [recorded.amounts[name] for name in names] + [recorded.reserve]
    after = [other.amounts[name] for name in names] + [other.reserve]
    figures = {
        f"Recorded ({recorded.policy.currency})": [f"{amount:,}" for amount in before],
        f"What if ({other.policy.currency})": [f"{amount:,}" for amount in after],
    }
    if recorded.policy.currency == other.policy.currency:
        figures["Change"] = _changes(before, after)
    return Group(_table([*names, "(reserve)"], figures), *_stamps(other, None))


def candidate_report(candidate: str, without: Allocation, joined: Allocation) -> Group:
    """A table of the amounts `without` a candidate and once it has `joined`, and what its patients would add."""
    listed = lines(joined)
    before = [without.amounts.get(line.party, without.policy.amount(0)) for line in listed] + [without.reserve]
    after = [line.amount for line in listed] + [joined.reserve]
    figures = {
        f"Without ({joined.policy.currency})": [f"{amount:,}" for amount in before],
        f"With ({joined.policy.currency})": [f"{amount:,}" for amount in after],
        "Change": _changes(before, after),
    }
    statuses = [*(Text(line.status) for line in listed), Text()]
    table = _table([*(line.party for line in listed), "(reserve)"], figures, statuses)
    statements = [joined.valuation.reasons[candidate], *reserve_statements(joined)]
    if (gain := joined.valuation.last_gain.get(candidate)) is not None:
        statements.append(f"The patients of {candidate} would {drge_change(gain)}. That is a rough estimate.")
    return Group(table, *map(Text, filter(None, statements)), Text("TRIAL: nothing was recorded.", style="bold"))


def _changes(before: Iterable[Decimal], after: Iterable[Decimal]) -> list[str]:
    return [f"{new - old:+,}" for old, new in zip(before, after, strict=True)]


def history(book: Book) -> Group:
    """A table of a ledger's entries, and one of the parties' balances once anything is approved."""
    entries = Table("Entry", "Time (UTC)", Column("What", overflow="fold"), box=box.SIMPLE_HEAD, pad_edge=False)
    for entry in book.entries:
        minute = entry.time[:16].replace("T", " ")
        entries.add_row(str(entry.number), minute, Text(_description(book, entry)))
    balances = book.balances()
    if not balances:
        return Group(entries)
    figures = {}
    for total in ("earned", "held", "paid", "returned", "overpaid", "owed"):
        amounts = [getattr(balance, total) for balance in balances.values()]
        if total in ("earned", "paid") or any(amounts):
            figures[total.capitalize()] = [f"{amount:,}" for amount in amounts]
    return Group(entries, _table(balances, figures))


def _description(book: Book, entry: Entry) -> str:
    event = entry.event
    match event:
        case Sent():
            return f"{len(event.keys)} payments {'went out in a file' if event.route == 'file' else 'were sent'}"
        case Approved():
            waiting = len(book.unsent(entry.number))
            unsent = f", {waiting} of them not recorded as gone out" if waiting else ""
            payments = f"{len(event.payments)} payments{unsent}"
            return f"{event.approvers} approved entry {event.approves}, with {payments}. {event.reason}"
        case Discarded():
            return f"Entry {event.discards} was discarded. {event.reason}"
        case Adopted():
            return f"Roster {event.roster.fingerprint[:16]} came into force"
    draft = book.draft(entry.number)
    kind = f"A correction ({draft.corrections[-1].reason})" if draft.corrections else "A draft"
    text = f"{kind} for period {draft.allocation.period!r}"
    return f"{text}, which is not yet approved" if book.period_of(draft.number).pending == draft.number else text


def _table(parties: Iterable[str], figures: Mapping[str, list[str]], statuses: list[Text] | None = None) -> Table:
    """A row for each party. `figures` holds the cells of each column, by its title."""
    columns = [Column("Party", overflow="fold")]
    columns += [Column(title, justify="right", no_wrap=True) for title in figures]
    if statuses:
        columns.append(Column("Status", overflow="fold"))
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for position, party in enumerate(parties):
        row: list[str | Text] = [Text(party)]
        row += [cells[position] for cells in figures.values()]
        if statuses:
            row.append(statuses[position])
        table.add_row(*row)
    return table


def _stamps(allocation: Allocation, snapshot: Snapshot | None) -> list[Text]:
    return [Text(stamp, style="bold") for stamp in stamps(allocation, snapshot)]
