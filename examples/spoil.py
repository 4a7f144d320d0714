"""Shared by the examples: pay a table's hospitals, then again with the largest one's labels shuffled."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that holds the data, at any depth")
    parser.add_argument("--out", type=Path, required=True, help="a new folder for the two reports")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def find(folder: Path, pattern: str) -> Path:
    if not (found := sorted(folder.rglob(pattern))):
        sys.exit(f"There is no {pattern} under {folder}. Run with --help to see where it is published.")
    return found[0]


def compare(
    table: pd.DataFrame, party: str, target: str, positive: str, out: Path, seed: int, time: str | None = None
) -> None:
    largest = table[party].value_counts().idxmax()
    spoiled, rows = table.copy(), table[party] == largest
    outcome = [target, time] if time else [target]
    spoiled.loc[rows, outcome] = np.random.default_rng(seed).permutation(table.loc[rows, outcome].to_numpy())

    amounts = []
    for name, version in {"honest": table, "shuffled": spoiled}.items():
        print(f"\n== {name} ==", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            version.to_csv(path := Path(scratch, "table.csv"), index=False)
            command = [sys.executable, "-m", "drdv_fl", "simulate", path, "--party", party, "--target", target]
            command += ["--positive", positive, "--budget", "500000", "--currency", "EUR", "--seed", str(seed)]
            command += ["--time", time] if time else []
            if code := subprocess.run([*command, "--out", out / name], check=False).returncode:
                sys.exit(code)
        payouts = pd.read_csv(out / name / "payouts.csv", dtype={"party": str}, index_col="party")
        amounts.append(payouts.amount[str(largest)])
    print(f"\nWith its labels shuffled, {largest} gets EUR {amounts[1]:,.2f} instead of {amounts[0]:,.2f}.")
