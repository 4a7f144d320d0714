"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable
from dataclasses import astuple, fields

from drdv_fl.report.content import Line, lines
from drdv_fl.rewards.allocation import Allocation


def payouts_csv(allocation: Allocation) -> str:
    return csv_text([field.name for field in fields(Line)], map(astuple, lines(allocation)))


def csv_text(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float) and math.isnan(value):
        return ""
    # A spreadsheet runs a cell that starts with one of these as a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
