"""Measure what copies of a patient's row, and further visits, earn on the consortia.

python benchmarks/repeats.py FOLDER [--seed N] [--draws N] [--only TEXT] [--save FILE]
"""

from pathlib import Path

import numpy as np
import pandas as pd
from payout_tables import show
from payouts import network_for, population, run_all

from drdv_fl.stress.population import pooled
from drdv_fl.stress.runner import draw_bench
from drdv_fl.stress.trials import Bench
from drdv_fl.tables.models import forest

VISITS = 5
DRIFT = 0.2  # standard deviations by which a patient's inputs differ between visits
BAGGED_PARTIES = 6  # Data-OOB is measured on the consortia with at most these many parties,
BAGGED_ROWS = 6000  # and rows


def pay_ratios(bench: Bench, party: str) -> dict[str, float]:
    """The party's pay in each form, over what it earns for one row a patient, with any money that is held."""
    X, y = bench.draw.parties[party]
    ids = np.arange(len(y)).repeat(VISITS)
    spreads = pooled(bench.draw.parties)[0].std(0)
    drift = DRIFT * spreads * np.random.default_rng(bench.seed).standard_normal(X[ids].shape, dtype=np.float32)
    forms = {"copies": (X[ids], y[ids]), "visits": (X[ids] + drift, y[ids], ids)}
    replies = bench.summaries(forms)
    pay = {form: bench.value(bench.replies | {party: reply}).shares[party] for form, reply in replies.items()}
    pay["jittered"] = bench.attempt("repeat", party).share
    earned = bench.honest.shares[party] + bench.honest.held[party]
    return {form: share / earned for form, share in pay.items()}


def measure(folder: Path, seed: int, name: str, turn: int, draws: int) -> dict:
    patients = population(folder, seed, name)
    bench = draw_bench(network_for(patients), patients, seed, turn)
    honest = bench.honest
    record = {"consortium": name, "rows": sum(honest.rows.values()), "patients": sum(honest.patients.values())}
    record |= pay_ratios(bench, bench.cheater(turn, draws))
    if len(patients.rows) <= BAGGED_PARTIES and record["rows"] <= BAGGED_ROWS:
        bench = draw_bench(forest(bool(patients.classes)), patients, seed, turn)
        record |= {f"{form}, Data-OOB": x for form, x in pay_ratios(bench, bench.cheater(turn, draws)).items()}
    return record


if __name__ == "__main__":
    from repeats import measure  # under its module's name, so that the workers keep their cached tables

    records = pd.DataFrame(run_all(measure, __doc__))
    print(f"Honest sites counted {records.pop('patients').sum():,} patients in {records.pop('rows').sum():,} rows.")
    show("Pay over that for one row a patient", records.groupby("consortium", sort=False).mean())
