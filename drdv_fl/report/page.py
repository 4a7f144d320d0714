"""The report and the statements: each one HTML file, with no script and nothing to fetch."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from drdv_fl.ledger.standing import Standing
from drdv_fl.report import charts
from drdv_fl.report.content import SCORE_NAMES, bases, evidence_statement, lines, reserve_statements, stamps
from drdv_fl.report.workings import measured_rates, workings
from drdv_fl.rewards.allocation import Allocation
from drdv_fl.rewards.policy import percent

EARLIER_PERIODS = 3


def report_html(allocation: Allocation, notes: Sequence[str], standing: Standing | None) -> str:
    shared = _shared(allocation, standing)
    return (
        _environment()
        .get_template("report.html")
        .render(
            shared,
            evidence=evidence_statement(allocation),
            reserves=reserve_statements(allocation),
            scatter=charts.scatter(shared["lines"]),
            heat=charts.heat_map(shared["lines"], allocation.valuation),
            notes=notes,
        )
    )


def statements_html(allocation: Allocation, standing: Standing | None) -> dict[str, str]:
    template, shared = _environment().get_template("statement.html"), _shared(allocation, standing)
    corrected = {name for correction in shared["corrections"] for name in correction.amounts}
    return {
        line.party: template.render(
            shared, line=line, workings=workings(allocation, line.party, corrected=line.party in corrected)
        )
        for line in shared["lines"]
    }


def _shared(allocation: Allocation, standing: Standing | None) -> dict[str, Any]:
    return {
        "allocation": allocation,
        "valuation": allocation.valuation,
        "policy": allocation.policy,
        "lines": lines(allocation),
        "standing": standing,
        "stamps": stamps(allocation, standing),
        "earlier": standing.earlier[-EARLIER_PERIODS:] if standing else [],
        "corrections": standing.draft.corrections if standing else (),
        "bases": bases(allocation),
        "measured": measured_rates(allocation.valuation),
        "bagged": allocation.valuation.method == "data-oob",
        "score_name": SCORE_NAMES[allocation.valuation.method],
    }


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("drdv_fl.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"figure": _figure, "money": _money, "percent": percent}
    return environment


def _figure(value: float, style: str) -> str:
    return "\N{EN DASH}" if math.isnan(value) else format(value, style)


def _money(amount: Decimal | None, style: str = ",") -> str:
    return "\N{EN DASH}" if amount is None else format(amount, style)
