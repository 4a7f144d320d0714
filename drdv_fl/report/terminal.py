"""Allocations and ledgers for the terminal. Users' text goes in as `Text`, which Rich does not read as markup."""

from collections.abc import Iterable, Mapping

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from drdv_fl.ledger.book import Book
from drdv_fl.ledger.entries import Approved, Sent
from drdv_fl.ledger.standing import Standing
from drdv_fl.report.content import evidence_statement, lines, reserve_statements, stamps
from drdv_fl.rewards.allocation import Allocation


def terminal_report(allocation: Allocation, standing: Standing | None = None) -> Group:
    listed = lines(allocation)
    figures = {
        "Rows": [f"{x.rows:,}" for x in listed],
        f"Amount ({allocation.policy.currency})": [f"{x.amount:,}" for x in listed],
    }
    if standing and standing.approval:
        figures["Pay now"] = [f"{standing.receipt(x.party).payment:,}" for x in listed]
    elif allocation.intervals:
        figures["95% interval"] = [f"{x.low:,.0f}-{x.high:,.0f}" for x in listed]
    if any(allocation.held.values()):
        figures["Held"] = [f"{x.held:,}" for x in listed]
    statuses = [Text(x.status, style="yellow" if x.reason else "") for x in listed]
    table = _table([x.party for x in listed], figures, statuses)

    flags = {
        x.status: Text.assemble(status, f": {x.reason}") for x, status in zip(listed, statuses, strict=True) if x.reason
    }
    overpaid = [
        f"{name} has had {balance.overpaid:,} too much, which is set against its next payment."
        for name, balance in (standing.balances if standing else {}).items()
        if balance.overpaid
    ]
    statements = [*reserve_statements(allocation), *overpaid, evidence_statement(allocation)]
    return Group(table, *flags.values(), *map(Text, statements), *_stamps(allocation, standing))


def comparison(recorded: Allocation, other: Allocation) -> Group:
    names = [line.party for line in lines(other)]
    figures = {
        f"{title} ({a.policy.currency})": [f"{amount:,}" for amount in (*map(a.amounts.get, names), a.reserve)]
        for title, a in (("Recorded", recorded), ("What if", other))
    }
    if recorded.policy.currency == other.policy.currency:
        changes = [*(other.amounts[name] - recorded.amounts[name] for name in names), other.reserve - recorded.reserve]
        figures["Change"] = [f"{change:+,}" for change in changes]
    return Group(_table([*names, "(reserve)"], figures), *_stamps(other, None))


def history(book: Book) -> Group:
    entries = Table("Entry", "Time (UTC)", Column("What", overflow="fold"), box=box.SIMPLE_HEAD, pad_edge=False)
    for entry in book.entries:
        event = entry.event
        if isinstance(event, Sent):
            what = f"{len(event.keys)} payments were sent"
        elif isinstance(event, Approved):
            what = f"{event.by} approved entry {event.approves}, with {len(event.payments)} payments. {event.reason}"
        else:
            draft = book.draft(entry.number)
            kind = f"A correction ({draft.corrections[-1].reason})" if draft.corrections else "A draft"
            waits = book.latest[draft.period] is draft and book.approved.get(draft.period) is not draft
            what = f"{kind} for period {draft.allocation.period!r}{', which waits for approval' * waits}"
        entries.add_row(str(entry.number), entry.time[:16].replace("T", " "), Text(what))
    balances = book.balances()
    columns = {
        title: [f"{getattr(x, title.lower()):,}" for x in balances.values()] for title in ("Earned", "Paid", "Overpaid")
    }
    return Group(entries, *[_table(balances, columns)] * bool(balances))


def _table(parties: Iterable[str], figures: Mapping[str, list[str]], statuses: list[Text] | None = None) -> Table:
    columns = [Column("Party", overflow="fold"), *(Column(title, justify="right", no_wrap=True) for title in figures)]
    columns += [Column("Status", overflow="fold")] * bool(statuses)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for position, party in enumerate(parties):
        table.add_row(
            Text(party), *(cells[position] for cells in figures.values()), *(statuses or [])[position : position + 1]
        )
    return table


def _stamps(allocation: Allocation, standing: Standing | None) -> list[Text]:
    return [Text(stamp, style="bold") for stamp in stamps(allocation, standing)]
