"""Measure the payout targets for survival, on the International Stroke Trial, under both methods.

python benchmarks/survival.py FOLDER [--seed N] [--draws N]
"""

from pathlib import Path

import numpy as np
import pandas as pd
from consortia import STROKE, encoded
from payout_tables import show
from payouts import data_parser, network_for

from drdv_fl import natural_sites, split_table, stress_test
from drdv_fl.stress.population import Population
from drdv_fl.tables.models import forest

BEHAVIOURS = ["shuffle", "flip", "withhold", "pose"]


def consortia(folder: Path, seed: int) -> dict[str, Population]:
    table = pd.read_csv(folder / "ist/IST.csv.gz", low_memory=False).dropna(subset=["TD", "DIED"])
    X = encoded(table[STROKE])
    y = np.column_stack([table.TD.clip(upper=183), table.DIED * (table.TD <= 183)])

    def largest(column: str, count: int) -> Population:
        names = table[column].value_counts().index[:count]
        sites = {str(name): (X[table[column] == name], y[table[column] == name]) for name in names}
        return natural_sites(sites, max_rows=3000, task="survival")

    return {
        "6 countries": largest("COUNTRY", 6),
        "13 hospitals": largest("HOSPNUM", 13),
        "one population, simulated": split_table(X, y, [500, 1000, 3000, 9000], seed=seed, task="survival"),
    }


def figures(model: object, patients: Population, seed: int, draws: int) -> dict[str, float]:
    result = stress_test(model, patients, behaviours=BEHAVIOURS, draws=draws, seed=seed)
    rates = pd.DataFrame([{name: v.shares[name] / v.neutral_shares[name] for name in v.shares} for v in result.honest])
    flagged = np.mean([status != "ok" for valuation in result.honest for status in valuation.status.values()])
    return {name: payoff.ratio for name, payoff in result.outcomes.items()} | {
        "least rate": rates.mean().min(),
        "greatest rate": rates.mean().max(),
        "flagged (%)": 100 * flagged,
        "another seed moves (%)": 100 * np.mean(result.reseeding),
    }


if __name__ == "__main__":
    options = data_parser(__doc__, draws=4).parse_args()
    rows = {
        f"{name}, {method}": figures(model, patients, options.seed, options.draws)
        for name, patients in consortia(options.folder, options.seed).items()
        for method, model in {"gradients": network_for(patients), "Data-OOB": forest(classes=False)}.items()
    }
    show("Pay over honest pay, and the honest parties' pay over their share by information", pd.DataFrame(rows).T)
