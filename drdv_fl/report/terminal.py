"""An allocation for the terminal."""

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from drdv_fl.report.content import REHEARSAL, evidence_statement, lines, overlap_statements
from drdv_fl.rewards.allocation import Allocation


def terminal_report(allocation: Allocation) -> Group:
    """Users' text goes in as `Text`, which Rich does not read as markup."""
    overlaps = overlap_statements(allocation)
    figures = ["Rows", f"Amount ({allocation.policy.currency})"]
    figures += ["95% interval" if allocation.intervals else "Share", *["Held"] * bool(overlaps)]
    table = Table(
        Column("Party", overflow="fold"),
        *(Column(title, justify="right", no_wrap=True) for title in figures),
        Column("Status", overflow="fold"),
        box=box.SIMPLE_HEAD,
        pad_edge=False,
    )
    flags = {}
    for line in lines(allocation):
        status = Text(line.status, style="yellow" if line.reason else "")
        spread = f"{line.low:,.0f}-{line.high:,.0f}" if allocation.intervals else f"{line.share:.2%}"
        cells = f"{line.rows:,}", f"{line.amount:,}", spread, f"{line.held:,}"
        table.add_row(Text(line.party), *cells[: len(figures)], status)
        if line.reason:
            flags[line.status] = Text.assemble(status, f": {line.reason}")
    stamp = [Text(REHEARSAL, style="bold")] if allocation.valuation.rehearsal else []
    return Group(table, *flags.values(), *map(Text, overlaps), Text(evidence_statement(allocation)), *stamp)
