"""A whole valuation through Python, Flower and the command line, and the demo. Target for the demo: 15 s on 2 cores."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ["FLWR_TELEMETRY_ENABLED"] = "0"  # read when Flower is imported

import logging

import pandas as pd
from timing import best_time, machine, synthetic_parties

from drdv_fl import RewardPolicy, value_parties
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.simulation.network import network
from drdv_fl.simulation.rehearsal import rehearse

CASES = [(4, 200), (9, 500), (12, 2000), (100, 200), (4, 250_000)]  # parties, and the rows of each


def command(*arguments: object) -> float:
    with tempfile.TemporaryDirectory() as out:
        line = [sys.executable, "-m", "drdv_fl", *map(str, arguments), "--out", out]
        return best_time(partial(subprocess.run, line, check=True, capture_output=True), 1)


def main() -> None:
    logging.getLogger("flwr").setLevel(logging.ERROR)
    print(machine())
    print(f"demo: {min(command('demo') for _ in range(3)):.1f} s")
    print("parties  rows each  value_parties (s)  Flower, 10 rounds (s)  simulate (s)")
    for count, rows in CASES:
        parties = synthetic_parties([rows] * count)
        python = best_time(partial(value_parties, partial(network, 20, 2), parties), 1)
        run = partial(rehearse, Consortium(parties, 2, []), RewardPolicy(1000, "EUR"), progress=lambda *_: None)
        flower = best_time(partial(run, seed=0, rounds=10, min_rows=20), 1)
        with tempfile.TemporaryDirectory() as folder:
            table = pd.concat(pd.DataFrame(X).assign(site=name, y=y) for name, (X, y) in parties.items())
            table.to_csv(path := Path(folder, "table.csv"), index=False, float_format="%.3f")
            shell = command("simulate", path, "--party", "site", "--target", "y", "--budget", 1000, "--currency", "EUR")
        print(f"{count:7} {rows:10,} {python:18.1f} {flower:22.1f} {shell:13.1f}", flush=True)


if __name__ == "__main__":
    main()
