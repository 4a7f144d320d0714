"""The time from a valuation to checked outputs, for a ledger of several approved periods."""

import subprocess
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from timing import best_time, row, synthetic_parties, table

from drdv_fl import Ledger, RewardPolicy, allocate, publish, value_parties, verify
from drdv_fl.tables.models import network

CASES = [(12, 1), (12, 40), (100, 1), (100, 40), (500, 1)]  # parties and periods
POLICY = RewardPolicy("500000", "EUR", base_fee=100, floor=200, cap="20%")


def measure(parties: int, periods: int, folder: Path) -> list[float]:
    rows = synthetic_parties([100] * parties)
    valuation = value_parties(partial(network, 20, 2), rows, features=32, coalitions=64)
    ledger = Ledger(folder / "ledger")

    def settle(period: int) -> None:
        ledger.approve(ledger.record(allocate(valuation, POLICY, period=str(period))), by="the benchmark")

    last = [best_time(partial(settle, period), 1) for period in range(periods)][-1]
    command = [sys.executable, "-m", "drdv_fl", "verify", folder / "out"]
    steps = (
        partial(publish, ledger, 2 * periods, folder / "out"),
        partial(verify, folder / "out"),
        partial(subprocess.run, command, check=True, capture_output=True),
    )
    return [last, *(best_time(step, 1) for step in steps)]


def run(_: Namespace) -> None:
    table("Ledger", "Parties", "Periods", "Record and approve (s)", "publish (s)", "verify (s)", "drdv-fl verify (s)")
    for parties, periods in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            times = measure(parties, periods, Path(scratch))
        row(parties, periods, *times)
