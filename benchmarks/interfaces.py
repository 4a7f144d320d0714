"""Each feature through Python, Flower and the command line, on synthetic rows with 20 inputs."""

import logging
import subprocess
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import pandas as pd
from timing import best_time, row, synthetic_parties, table

from drdv_fl import RewardPolicy, value_parties
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.simulation.rehearsal import rehearse
from drdv_fl.tables.models import forest, network

CASES = {  # parties, and the rows of each
    "deviation": [(4, 200), (12, 2000), (100, 200), (4, 250_000)],
    "data-oob": [(4, 200), (12, 2000), (50, 200), (4, 25_000)],
}


def python(*arguments: object) -> float:
    return best_time(
        partial(subprocess.run, [sys.executable, *map(str, arguments)], check=True, capture_output=True), 1
    )


def command(*arguments: object, parties: dict | None = None) -> float:
    with tempfile.TemporaryDirectory() as folder:
        if parties:
            rows = pd.concat(pd.DataFrame(X).assign(site=name, y=y) for name, (X, y) in parties.items())
            rows.to_csv(path := Path(folder, "table.csv"), index=False, float_format="%.3f")
            arguments += (path, "--target", "y")
        return python("-m", "drdv_fl", *arguments, "--out", Path(folder, "out"))


def run(_: Namespace) -> None:
    logging.getLogger("flwr").setLevel(logging.ERROR)
    table("Whole runs", "Method", "Parties", "Rows each", "value_parties (s)", "In-process Grid (s)", "simulate (s)")
    for method, cases in CASES.items():
        for count, rows in cases:
            parties, bagged = synthetic_parties([rows] * count), method == "data-oob"
            direct = partial(value_parties, forest(True, rows) if bagged else partial(network, 20, 2), parties)
            flower = partial(rehearse, Consortium(parties, 2, []), method=method, rounds=10)
            flower = partial(flower, RewardPolicy(1000, "EUR"), seed=0, min_rows=20, progress=lambda *_: None)
            options = "--party", "site", "--method", method, "--budget", 1000, "--currency", "EUR"
            times = best_time(direct, 1), best_time(flower, 1), command("simulate", *options, parties=parties)
            row(method, count, f"{rows:,}", *times)

    table("Other commands", "Command", "Time (s)")
    row("python -c 'import torch'", min(python("-c", "import torch") for _ in range(3)))
    row("--help", min(python("-m", "drdv_fl", "--help") for _ in range(3)))
    row("demo", min(command("demo") for _ in range(2)))
    for method, rows in ((method, rows) for method in CASES for rows in (1000, 100_000)):
        row(
            f"value --method {method}, {rows:,} rows",
            command("value", "--method", method, parties=synthetic_parties([rows])),
        )
    row(
        "stress, 4 parties of 300 rows, 2 draws",
        command("stress", "--party", "site", "--draws", 2, parties=synthetic_parties([300] * 4)),
    )
