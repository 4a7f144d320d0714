"""The outputs for other programs: JSON, and CSV files that are safe to open in a spreadsheet."""

import csv
import io
import json
import math
from collections.abc import Iterable
from dataclasses import astuple, fields

from drdv_fl.ledger.payments import Payment
from drdv_fl.ledger.snapshot import Snapshot
from drdv_fl.report.content import Line, lines, state
from drdv_fl.rewards.allocation import Allocation


def payouts_csv(allocation: Allocation, snapshot: Snapshot | None) -> str:
    """The text of payouts.csv: a line for each party, largest amount first."""
    header = [field.name for field in fields(Line)] + ["state", "method"]
    same_for_all = [state(allocation, snapshot), allocation.valuation.method]
    rows = [[*astuple(line), *same_for_all] for line in lines(allocation)]
    return csv_text(header, rows)


def payments_csv(payments: Iterable[Payment]) -> str:
    """The text of payments.csv, whose columns are the fields of `Payment`."""
    return csv_text([field.name for field in fields(Payment)], map(astuple, payments))


def allocation_json(allocation: Allocation, snapshot: Snapshot | None) -> str:
    """The text of allocation.json. Amounts are strings, which no reader can round, and NaN is null."""
    valuation = allocation.valuation
    parties = []
    for line in lines(allocation):
        party = {name: _none_for_nan(value) for name, value in vars(line).items()}
        party["overlaps"] = valuation.overlaps[line.party]
        party["helps"] = valuation.helps[line.party]
        for score, figures in valuation.earlier_scores.items():
            party[score] = _none_for_nan(figures[line.party])
        parties.append(party)
    content = {
        "kind": "drdv-fl allocation",
        "version": 2,
        "state": state(allocation, snapshot),
        "entry": snapshot and snapshot.entry.number,
        "method": valuation.method,
        "rule": valuation.rule,
        "policy": allocation.policy.terms,
        "reserve": allocation.reserve,
        "parties": parties,
    }
    return json.dumps(content, default=str, indent=1) + "\n"


def csv_text(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """A CSV file that is safe to open in a spreadsheet. NaN and None become empty cells."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    for row in rows:
        writer.writerow(safe_cell(cell) if isinstance(cell, str) else _none_for_nan(cell) for cell in row)
    return text.getvalue()


def safe_cell(text: str) -> str:
    """`text` with a leading apostrophe if a spreadsheet would run it as a formula (OWASP, "CSV Injection")."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _none_for_nan(value: object) -> object:
    return None if isinstance(value, float) and math.isnan(value) else value
