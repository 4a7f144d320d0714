"""Allocations and ledgers for the terminal. Users' text goes in as `Text`, which Rich does not read as markup."""

from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from drdv_fl.ledger.book import Book
from drdv_fl.ledger.entries import Approved, Entry, Sent
from drdv_fl.ledger.snapshot import Snapshot
from drdv_fl.report.content import evidence_statement, lacking_statements, lines, reserve_statements, stamps
from drdv_fl.rewards.allocation import Allocation


def terminal_report(allocation: Allocation, snapshot: Snapshot | None = None) -> Group:
    """The table of amounts and the sentences that explain it. `snapshot` is None outside a ledger."""
    listed = lines(allocation)
    figures = {"Patients": [f"{line.patients:,}" for line in listed]}
    if any(line.rows != line.patients for line in listed):
        figures["Rows"] = [f"{line.rows:,}" for line in listed]
    figures[f"Amount ({allocation.policy.currency})"] = [f"{line.amount:,}" for line in listed]
    if snapshot and snapshot.approval:
        figures["Pay now"] = [f"{snapshot.receipt(line.party).payment:,}" for line in listed]
    elif allocation.intervals:
        figures["95% interval"] = [f"{line.low:,.0f}-{line.high:,.0f}" for line in listed]
    if any(allocation.held.values()):
        figures["Held"] = [f"{line.held:,}" for line in listed]
    statuses = [Text(line.status, style="yellow" if line.reason else "") for line in listed]
    table = _table([line.party for line in listed], figures, statuses)

    reasons = {line.status: line.reason for line in listed if line.reason}
    legend = [Text.assemble((status, "yellow"), f": {reason}") for status, reason in reasons.items()]

    statements = [*lacking_statements(allocation), *reserve_statements(allocation)]
    balances = snapshot.balances if snapshot else {}
    for name, balance in balances.items():
        if balance.overpaid:
            statements.append(f"{name} was overpaid by {balance.overpaid:,}, which is deducted from its next payment.")
    statements.append(evidence_statement(allocation))
    return Group(table, *legend, *map(Text, statements), *_stamps(allocation, snapshot))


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
        figures["Change"] = [f"{new - old:+,}" for old, new in zip(before, after, strict=True)]
    return Group(_table([*names, "(reserve)"], figures), *_stamps(other, None))


def history(book: Book) -> Group:
    """A table of a ledger's entries, and one of the parties' balances once anything is approved."""
    entries = Table("Entry", "Time (UTC)", Column("What", overflow="fold"), box=box.SIMPLE_HEAD, pad_edge=False)
    for entry in book.entries:
        minute = entry.time[:16].replace("T", " ")
        entries.add_row(str(entry.number), minute, Text(_description(book, entry)))
    balances = book.balances()
    if not balances:
        return Group(entries)
    figures = {
        "Earned": [f"{balance.earned:,}" for balance in balances.values()],
        "Paid": [f"{balance.paid:,}" for balance in balances.values()],
        "Overpaid": [f"{balance.overpaid:,}" for balance in balances.values()],
    }
    return Group(entries, _table(balances, figures))


def _description(book: Book, entry: Entry) -> str:
    event = entry.event
    if isinstance(event, Sent):
        return f"{len(event.keys)} payments were sent"
    if isinstance(event, Approved):
        return f"{event.by} approved entry {event.approves}, with {len(event.payments)} payments. {event.reason}"
    draft = book.draft(entry.number)
    kind = f"A correction ({draft.corrections[-1].reason})" if draft.corrections else "A draft"
    text = f"{kind} for period {draft.allocation.period!r}"
    needs_approval = book.latest[draft.period] is draft and book.approved.get(draft.period) is not draft
    return f"{text}, which is not yet approved" if needs_approval else text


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
