"""Showing a simulation's comparison of each hospital alone, federated and pooled."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from drdv_fl.report.folder import write_files
from drdv_fl.report.manifest import COMPARISON
from drdv_fl.report.spreadsheet import csv_text
from drdv_fl.simulation.comparison import Comparison, Interval

FIGURES = ("alone", "federated", "pooled", "gain")


def show_comparison(
    console: Console, comparisons: Mapping[str, Comparison], metric: str, hospitals: int, folder: Path
) -> None:
    """Print the table, and write it to `COMPARISON` in `folder`. Not all the `hospitals` may have figures."""
    figures = {name: [getattr(own, figure) for figure in FIGURES] for name, own in comparisons.items()}
    header = ["party", "held_out", "metric", *(name + end for name in FIGURES for end in ("", "_low", "_high"))]
    rows = [[name, own.patients, metric, *chain.from_iterable(figures[name])] for name, own in comparisons.items()]
    write_files(folder, {COMPARISON: csv_text(header, rows).encode()})

    if comparisons:
        better = "lower" if metric == "RMSE" else "higher"
        console.print(
            f"Does joining pay? The {metric} on held-out patients, where {better} is better, with 95% intervals:"
        )
        columns = [Column(title, justify="right") for title in ("Alone", "Federated", "Pooled", "Federated less alone")]
        table = Table(Column("Party", overflow="fold"), *columns, box=box.SIMPLE_HEAD, pad_edge=False)
        for name, own in figures.items():
            table.add_row(Text(name), *map(_cell, own))
        console.print(table)
    if left_out := hospitals - len(comparisons):
        console.print(
            f"{left_out:,} of {hospitals:,} hospitals have too few held-out patients or cases for the {metric}."
        )


def _cell(interval: Interval) -> str:
    style = ",.0f" if max(map(abs, interval)) >= 100 else ".3f" if max(map(abs, interval)) < 10 else ".2f"
    value, low, high = (format(number, style) for number in interval)
    return f"{value}\n{low} to {high}"
