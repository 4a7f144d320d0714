"""An allocation for the terminal."""

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from drdv_fl.report.content import REHEARSAL, evidence_statement, lines
from drdv_fl.rewards.allocation import Allocation


def terminal_report(allocation: Allocation) -> Group:
    """Users' text goes in as `Text`, which Rich does not read as markup."""
    figures = ("Rows", "Share", f"Amount ({allocation.policy.currency})")
    table = Table(
        Column("Party", overflow="fold"),
        *(Column(title, justify="right", no_wrap=True) for title in figures),
        Column("Status", overflow="fold"),
        box=box.SIMPLE_HEAD,
    )
    flags = {}
    for line in lines(allocation):
        status = Text(line.status, style="yellow" if line.reason else "")
        table.add_row(Text(line.party), f"{line.rows:,}", f"{line.share:.2%}", f"{line.amount:,}", status)
        if line.reason:
            flags[line.status] = Text.assemble(status, f": {line.reason}")
    stamp = [Text(REHEARSAL, style="bold")] if allocation.valuation.rehearsal else []
    return Group(table, *flags.values(), Text(evidence_statement(allocation)), *stamp)
