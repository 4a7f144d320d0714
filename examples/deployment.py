"""Run four simulated hospitals on Flower's deployment engine, on this machine, and check the result.

It starts one SuperLink and four SuperNodes on loopback, with TLS and node authentication, runs strategies/deviation
with a roster, and stops them all. It then approves the draft and verifies the outputs. All that it makes goes into a
new folder, but for the notes that the sites and the ledger keep in the user's state folder.
"""

import argparse
import sys
from pathlib import Path

from federation import LocalFederation

import drdv_fl

APP = Path(__file__).resolve().parent.parent / "strategies" / "deviation"
HOSPITALS = ["north", "east", "south", "west"]


def main(folder: Path, rounds: int) -> None:
    folder.mkdir(parents=True)
    publics = [drdv_fl.create_key(name, folder / f"{name}.key") for name in HOSPITALS]
    roster = folder / "roster.toml"
    ledger_key = drdv_fl.create_key("ledger", folder / "ledger.key")
    treasurer = drdv_fl.create_key("treasurer", folder / "treasurer.key")
    builder = folder / f"{HOSPITALS[0]}.key"
    drdv_fl.create_roster(roster, key=builder, members=publics, ledger=ledger_key, approvers=[treasurer])
    ledger = drdv_fl.Ledger(folder / "ledger", key=folder / "ledger.key")
    ledger.start(roster)
    policy = folder / "policy.toml"
    policy.write_text(drdv_fl.RewardPolicy("500000", "EUR").to_toml())

    with LocalFederation(folder / "flower") as federation:
        for position, name in enumerate(HOSPITALS):
            config = {"partition-id": position, "num-partitions": len(HOSPITALS)}
            site = {"drdv-key": folder / f"{name}.key", "drdv-roster": roster, "drdv-policy": policy}
            federation.add_node(name, config | site)
        print("Training and valuing. This takes a minute or two.", flush=True)
        terms = {"roster": roster, "policy": policy, "out": folder / "draft", "ledger": ledger.folder}
        federation.submit(APP, terms | {"ledger-key": folder / "ledger.key", "num-server-rounds": rounds}).wait()

    # flwr run exits with 0 even when the run fails.
    if not (folder / "draft" / "payouts.csv").exists():
        sys.exit(f"The run failed. Its logs are in {folder / 'flower'}.")
    # Entry 1 is the roster, and entry 2 is the run's draft.
    paid = drdv_fl.publish(ledger, ledger.approve(2, signers=[folder / "treasurer.key"]), folder / "paid")
    for payment in ledger.payments():
        print(f"{payment.party:6} EUR {payment.amount:,}")
    print(*drdv_fl.verify(paid, roster=roster, audit=ledger.folder).checked, sep="\n")
    print(f"The report is {paid / 'report.html'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="a new folder")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    if options.folder.exists():
        parser.error(f"{options.folder} already exists")
    main(options.folder.absolute(), options.rounds)
