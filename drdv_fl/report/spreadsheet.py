"""The outputs for other programs: JSON, and CSV files that are safe to open in a spreadsheet."""

import csv
import io
import json
import math
from collections.abc import Iterable
from dataclasses import astuple, fields

from drdv_fl.ledger.book import Payment
from drdv_fl.ledger.standing import Standing
from drdv_fl.report.content import Line, lines, state
from drdv_fl.rewards.allocation import Allocation


def payouts_csv(allocation: Allocation, standing: Standing | None) -> str:
    rows = ([*astuple(line), state(allocation, standing), allocation.valuation.method] for line in lines(allocation))
    return csv_text([*(field.name for field in fields(Line)), "state", "method"], rows)


def payments_csv(payments: Iterable[Payment]) -> str:
    return csv_text([field.name for field in fields(Payment)], map(astuple, payments))


def allocation_json(allocation: Allocation, standing: Standing | None) -> str:
    """Amounts are text, which no reader can round."""
    v = allocation.valuation
    parties = [
        {name: _known(value, None) for name, value in vars(line).items()}
        | {"overlaps": v.overlaps[line.party], "helps": v.helps[line.party]}
        | {score: _known(figures[line.party], None) for score, figures in v.earlier_scores.items()}
        for line in lines(allocation)
    ]
    content = {
        "kind": "drdv-fl allocation",
        "version": 2,
        "state": state(allocation, standing),
        "entry": standing and standing.entry.number,
        "method": v.method,
        "rule": v.rule,
        "policy": allocation.policy.terms,
        "reserve": allocation.reserve,
        "parties": parties,
    }
    return json.dumps(content, default=str, indent=1) + "\n"


def csv_text(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows((safe_cell(x) if isinstance(x, str) else _known(x, "") for x in row) for row in rows)
    return text.getvalue()


def safe_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts with one of these as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _known(value: object, otherwise: object) -> object:
    return otherwise if isinstance(value, float) and math.isnan(value) else value
