"""The report and the statements: each one HTML file, with no script and nothing to fetch."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from drdv_fl.ledger.snapshot import Snapshot
from drdv_fl.methods.registry import words_for
from drdv_fl.report import charts
from drdv_fl.report.content import (
    evidence_statement,
    lacking_statements,
    lines,
    outlook_statements,
    pay_follows,
    reserve_statements,
    stamps,
)
from drdv_fl.report.workings import measured_rates, workings
from drdv_fl.rewards.allocation import Allocation


def report_html(allocation: Allocation, notes: Sequence[str], snapshot: Snapshot | None) -> str:
    """The report on all parties. `notes` are sentences about the data, and `snapshot` is None outside a ledger."""
    context = _context(allocation, snapshot)
    template = _environment().get_template("report.html")
    return template.render(
        context,
        evidence=evidence_statement(allocation),
        reserves=reserve_statements(allocation),
        scatter=charts.scatter(context["lines"]),
        heat=charts.heat_map(context["lines"], allocation.valuation),
        notes=[*notes, *lacking_statements(allocation), *outlook_statements(allocation)],
    )


def statements_html(allocation: Allocation, snapshot: Snapshot | None) -> dict[str, str]:
    """Each party's statement, by name. None shows another party's figures."""
    context = _context(allocation, snapshot)
    template = _environment().get_template("statement.html")
    corrected: set[str] = set()
    for correction in context["corrections"]:
        corrected.update(correction.amounts)
    pages = {}
    for line in context["lines"]:
        steps = workings(allocation, line.party, corrected=line.party in corrected)
        pages[line.party] = template.render(context, line=line, workings=steps)
    return pages


def _context(allocation: Allocation, snapshot: Snapshot | None) -> dict[str, Any]:
    """What both templates read."""
    return {
        "allocation": allocation,
        "valuation": allocation.valuation,
        "policy": allocation.policy,
        "lines": lines(allocation),
        "snapshot": snapshot,
        "stamps": stamps(allocation, snapshot),
        "earlier": snapshot.earlier if snapshot else [],
        "corrections": snapshot.draft.corrections if snapshot else (),
        "pay_follows": pay_follows(allocation),
        "measured": measured_rates(allocation.valuation),
        "words": words_for(allocation.valuation.method),
    }


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("drdv_fl.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"figure": _figure, "money": _money}
    return environment


def _figure(value: float, style: str) -> str:
    return "\N{EN DASH}" if math.isnan(value) else format(value, style)


def _money(amount: Decimal | None, style: str = ",") -> str:
    return "\N{EN DASH}" if amount is None else format(amount, style)
