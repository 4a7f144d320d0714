"""report.html: one file, with no script and nothing to fetch."""

import math
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from drdv_fl.report.content import REHEARSAL, evidence_statement, lines, overlap_statements
from drdv_fl.rewards.allocation import Allocation


def report_html(allocation: Allocation, notes: Sequence[str] = ()) -> str:
    environment = Environment(
        loader=PackageLoader("drdv_fl.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["figure"] = _figure
    return environment.get_template("report.html").render(
        allocation=allocation,
        valuation=allocation.valuation,
        policy=allocation.policy,
        lines=lines(allocation),
        stamp=REHEARSAL,
        evidence=evidence_statement(allocation),
        overlaps=overlap_statements(allocation),
        notes=notes,
    )


def _figure(value: float, style: str) -> str:
    return "not scored" if math.isnan(value) else format(value, style)
