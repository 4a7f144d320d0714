"""Measure how often the 95% intervals cover a party's mean share over fresh samples of patients.

python benchmarks/intervals.py FOLDER [--seed N] [--draws N] [--only TEXT] [--save FILE]
"""

from pathlib import Path

from payout_tables import payouts, show
from payouts import honest_record, network_for, population, run_all

from drdv_fl.stress.runner import draw_bench
from drdv_fl.tables.models import forest

# A draw takes only a small part of these tables, so two draws share few patients.
ROOMY = ["uneven quality", "readmission", "housing, specialist", "MNIST, specialist"]


def measure(folder: Path, seed: int, name: str, turn: int, draws: int) -> dict:
    patients = population(folder, seed, name)
    models = {"deviation": network_for(patients), "data-oob": forest(bool(patients.classes))}
    return {
        method: honest_record(name, patients, draw_bench(model, patients, seed, turn))
        for method, model in models.items()
    }


def print_table(method: str, records: list[dict]) -> None:
    paid = payouts(records)
    mean = paid.groupby(["consortium", "party"]).share.transform("mean")
    paid["covered %"] = 100 * mean.between(paid.low, paid.high)
    paid["half-width %"] = 50 * (paid.high - paid.low) / mean
    table = paid.groupby("consortium", sort=False).agg({"covered %": "mean", "half-width %": "median"})
    table.loc["all"] = paid["covered %"].mean(), paid["half-width %"].median()
    show(f"Intervals ({method})", table)


if __name__ == "__main__":
    from intervals import measure  # under its module's name, so that the workers keep their cached tables

    found = run_all(measure, __doc__, draws=20, only=ROOMY)
    for method in found[0]:
        print_table(method, [record[method] for record in found])
