"""Each row's value in one table, as a CSV file and a few lines in the terminal."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.cli.progress import plain_console
from drdv_fl.methods.registry import MethodName
from drdv_fl.report.spreadsheet import csv_text
from drdv_fl.storage.files import write_new
from drdv_fl.tables.models import forest
from drdv_fl.tables.prepared import Prepared

SHOWN_ROWS = 10
MEANINGS = {
    "deviation": "A high value marks a row that moves the model much: an informative one, or an error. The highest",
    "data-oob": "A low value marks a row whose label the other rows do not bear out. The lowest",
}


def write_values(table: Prepared, method: MethodName, seed: int, out: Path) -> None:
    console, X, index = plain_console(table.notes), table.schema.encode(table.columns), table.sheet.index
    values = (_deviations if method == "deviation" else _out_of_bag)(table, X, seed)
    order = np.argsort(-values, kind="stable")
    ranks, labels = order.argsort() + 1, table.sheet.cells(table.schema.target.name)
    files, rows = (index.get_level_values(level).tolist() for level in (0, 1))
    lines = zip(files, rows, labels.texts[labels.codes], values.tolist(), ranks.tolist(), strict=True)
    write_new(out, csv_text(["file", "row", "label", "value", "rank"], lines).encode(), 0o600)

    notable = (order if method == "deviation" else np.argsort(values, kind="stable"))[:SHOWN_ROWS]
    places = [f"{rows[i]} of {files[i]}" if len(table.sheet.tables) > 1 else str(rows[i]) for i in notable]
    console.print(f"{MEANINGS[method]} are in rows {', '.join(places)}.\nWrote {out}", soft_wrap=True)


def _deviations(table: Prepared, X: NDArray[np.float32], seed: int) -> NDArray[Any]:
    from drdv_fl.rows.from_model import row_deviation

    classes = table.schema.target.outputs
    # Centred, so that a row's value does not depend on where the scale of the labels starts.
    Y = np.eye(classes)[table.y] if classes else table.y / (table.y.std() or 1)
    return np.asarray(row_deviation(table.schema.network, X, Y - Y.mean(0), seed=seed))


def _out_of_bag(table: Prepared, X: NDArray[np.float32], seed: int) -> NDArray[Any]:
    from drdv_fl.rows.oob import data_oob

    model = forest(bool(table.schema.target.outputs), len(X)).set_params(random_state=seed % 2**32)
    return np.asarray(data_oob(model.fit(X, table.y), X, table.y))
