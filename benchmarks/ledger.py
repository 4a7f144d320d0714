"""The time to record and approve a period in a short ledger and a long one, and to write and check its outputs.

The runs have a roster and two approvers. Each step opens the ledger anew, as a command does.
"""

import tempfile
from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from timing import best_time, row, synthetic_parties, table

from drdv_fl import Ledger, RewardPolicy, allocate, create_key, create_roster, publish, value_parties, verify
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.entries import Sources
from drdv_fl.tables.models import network

CASES = {12: (2, 120, 1200), 100: (2, 120), 500: (2,)}  # by the number of parties, the periods that are reported
POLICY = RewardPolicy("500000", "EUR", base_fee=100, floor=200, cap="20%")
APPROVERS = ("treasurer", "chair")


def measure(parties: int, reported: tuple[int, ...], folder: Path) -> None:
    scores = value_parties(partial(network, 20, 2), synthetic_parties([100] * parties), features=32, coalitions=64)
    valuation = replace(scores, rehearsal=False)
    members = [create_key(name, folder / f"{position}.key") for position, name in enumerate(valuation.shares)]
    approvers = [create_key(name, folder / name) for name in APPROVERS]
    key = create_key("ledger", folder / "ledger.key")
    path = folder / "roster.toml"
    create_roster(path, key=folder / "0.key", members=members, ledger=key, approvers=approvers, quorum=2)
    roster = Roster.load(path)
    ledger = partial(Ledger, folder / "books", folder / "ledger.key")
    ledger().start(path)

    def settle(period: int) -> None:
        name = f"Month {period}"
        sources = Sources(
            consortium=roster.fingerprint, period=name, roster=roster, seed=0, coalitions=64, summaries={}
        )
        entry = ledger().record(allocate(valuation, POLICY, period=name), sources=sources)
        ledger().approve(entry, signers=[folder / name for name in APPROVERS])

    times = []
    for period in range(1, max(reported) + 1):
        times.append(best_time(partial(settle, period), 1))
        if period in reported:
            out = folder / f"out-{period}"
            publishing = best_time(partial(publish, ledger(), len(ledger().written()), out), 1)
            row(parties, period, median(times[-3:]), publishing, best_time(partial(verify, out, roster=path), 1))


def run(_: Namespace) -> None:
    table("Ledger", "Parties", "Period", "Record and approve (s)", "publish (s)", "verify (s)")
    for parties, reported in CASES.items():
        # The copies of the entries go to the user's state folder, where these should not stay.
        with tempfile.TemporaryDirectory() as scratch, patch.dict("os.environ", XDG_STATE_HOME=scratch):
            measure(parties, reported, Path(scratch))
