"""The diabetes table, and one of ten times its rows, through the reader alone and through `drdv-fl simulate`."""

import contextlib
import io
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import pandas as pd
from timing import best_time, fresh, row, table

from drdv_fl.cli.main import app
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.tables.prepared import Roles, prepare

# The table names no hospital, so its sites are simulated by this column.
PARTY, TARGET = "admission_type_id", "readmitted"


def read(path: Path) -> float:
    return best_time(lambda: Consortium.of(prepare([path], Roles(PARTY, TARGET))), 1)


def simulate(path: Path) -> float:
    options = f"--party {PARTY} --target {TARGET} --budget 1000 --currency EUR".split()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return best_time(
            partial(app, ["simulate", str(path), *options, "--out", f"{path}-out"], standalone_mode=False), 1
        )


def run(options: Namespace) -> None:
    if not options.data:
        return
    visits = pd.read_csv(next(options.data.rglob("diabetic_data.csv*")), dtype=str, keep_default_na=False)
    table("Tables of 50 columns", "Rows", "Format", "Reading (s)", "Peak (GB)", "simulate (s)", "Peak (GB)")
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            rows, path = pd.concat([visits] * times), Path(folder, f"{times}.csv")
            rows.to_csv(path, index=False)
            rows.to_parquet(path.with_suffix(".parquet"), index=False)
            row(f"{len(rows):,}", "CSV", *fresh(read, path), *fresh(simulate, path))
            row(f"{len(rows):,}", "Parquet", *fresh(read, path.with_suffix(".parquet")), "", "")
