"""payouts.csv."""

import csv
import io
import math
from dataclasses import astuple, fields

from drdv_fl.report.content import Line, lines
from drdv_fl.rewards.allocation import Allocation


def payouts_csv(allocation: Allocation) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(field.name for field in fields(Line))
    writer.writerows(map(_cell, astuple(line)) for line in lines(allocation))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float) and math.isnan(value):
        return ""
    # A spreadsheet runs a cell that starts with one of these as a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return value
