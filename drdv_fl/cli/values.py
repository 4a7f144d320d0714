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
    """Value every row, write the values to the new file `out`, and print the rows that most deserve a look.

    Only the owner may read the file, since it holds each patient's label. Rank 1 is the highest value.
    """
    console = plain_console(table.notes)
    X = table.schema.encode(table.columns)
    values = _deviations(table, X, seed) if method == "deviation" else _out_of_bag(table, X, seed)
    descending = np.argsort(-values, kind="stable")
    ranks = descending.argsort() + 1

    files = table.sheet.index.get_level_values(0).tolist()
    rows = table.sheet.index.get_level_values(1).tolist()
    target = table.sheet.cells(table.schema.target.name)
    lines = zip(files, rows, target.texts[target.codes], values.tolist(), ranks.tolist(), strict=True)
    text = csv_text(["file", "row", "label", "value", "rank"], lines)
    write_new(out, text.encode(), mode=0o600)

    order = descending if method == "deviation" else np.argsort(values, kind="stable")
    several_files = len(table.sheet.tables) > 1
    places = [f"{rows[i]} of {files[i]}" if several_files else str(rows[i]) for i in order[:SHOWN_ROWS]]
    console.print(f"{MEANINGS[method]} are in rows {', '.join(places)}.\nWrote {out}", soft_wrap=True)


def _deviations(table: Prepared, X: NDArray[np.float32], seed: int) -> NDArray[Any]:
    """Each row's model deviation under the default network, of shape (rows,)."""
    from drdv_fl.rows.from_model import row_deviation

    classes = table.schema.target.outputs
    y = _plain_labels(table)
    Y = np.eye(classes)[y] if classes else y / (y.std() or 1)
    centred = Y - Y.mean(0)  # so that a row's value does not depend on where the scale of the labels starts
    return np.asarray(row_deviation(table.schema.network, X, centred, seed=seed))


def _out_of_bag(table: Prepared, X: NDArray[np.float32], seed: int) -> NDArray[Any]:
    """Each row's Data-OOB value under the default forest, of shape (rows,)."""
    from drdv_fl.rows.oob import data_oob

    model = forest(classes=bool(table.schema.target.outputs), rows=len(X))
    model.set_params(random_state=seed % 2**32)  # scikit-learn takes no larger seed
    y = _plain_labels(table)
    return np.asarray(data_oob(model.fit(X, y), X, y))


def _plain_labels(table: Prepared) -> NDArray[Any]:
    from drdv_fl.outcomes.kinds import simulated_labels

    return simulated_labels(table.y, table.schema.target.outputs).plain(table.y)
