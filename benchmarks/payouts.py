"""Measure the payout rule against its targets on the consortia, beside its peers.

python benchmarks/payouts.py FOLDER [--seed N] [--draws N] [--only TEXT] [--save FILE]
"""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from consortia import consortia
from joblib import Parallel, delayed
from payout_tables import print_tables
from update_scores import update_scores

from drdv_fl.contributions.robust import worst_case
from drdv_fl.default_models import network
from drdv_fl.limits import FEATURES, MIN_ROWS
from drdv_fl.stress.population import MAX_HELD_OUT, Population
from drdv_fl.stress.runner import applicable, draw_bench
from drdv_fl.stress.trials import Bench, moved
from drdv_fl.stress.truth import MAX_PARTIES, Retraining
from drdv_fl.summary.summary import Summary, pack


def over_patients(epsilon: float, weights: np.ndarray, losses: Sequence[torch.Tensor]) -> torch.Tensor:
    """The DRGE over single patients, of whom each hospital's make up a part in proportion to `weights`."""
    counts = (MAX_HELD_OUT * weights / weights.mean()).astype(int)
    parts = [part[:, torch.arange(count) % part.shape[1]] for part, count in zip(losses, counts, strict=True)]
    return worst_case(torch.cat(parts, dim=1), epsilon)


@cache
def population(folder: Path, seed: int, name: str) -> Population:
    return consortia(folder, seed)[name]()


def wild_summaries(bench: Bench, name: str) -> dict[str, Summary]:
    """Forged summaries, and true ones of degenerate rows."""
    summary, (X, y) = bench.replies[name], bench.draw.parties[name]

    def scaled(columns: slice, factor: float) -> Summary:
        scale = torch.ones(summary.width, dtype=torch.float64)
        scale[columns] = factor
        return replace(summary, packed=pack(summary.gram() * scale * scale[:, None]))

    return {
        "huge features": scaled(slice(summary.features), 1e6),
        "tiny features": scaled(slice(summary.features), 1e-6),
        "huge labels": scaled(slice(summary.features + 1, None), 1e6),
        "huge row count": replace(summary, packed=1e4 * summary.packed, tally=10**4 * summary.tally),
        **bench.summaries({"one input": (X[:1].repeat(len(y), 0), y), "one label": (X, np.full_like(y, y[0]))}),
    }


def measure(folder: Path, seed: int, name: str, turn: int, draws: int) -> dict:
    """Everything that is measured on one draw of one consortium."""
    patients = population(folder, seed, name)
    model = partial(network, next(iter(patients.patients.values()))[0].shape[1], patients.classes or 1)
    bench = draw_bench(model, patients, seed, turn)
    honest, cheater, draw = bench.honest, bench.cheater(turn, draws), bench.draw
    absent = bench.without(cheater).shares
    record = {
        "consortium": name,
        "specialist": patients.specialist,
        "cheater": cheater,
        "honest": vars(honest),
        "trials": {b: vars(bench.attempt(b, cheater)) for b in applicable(patients)},
        "seed": moved(honest.shares, Bench(model, draw, seed + turn, FEATURES, MIN_ROWS).honest.shares),
        "wild": {
            kind: moved(absent, bench.value(bench.replies | {cheater: wild}).shares)
            for kind, wild in wild_summaries(bench, cheater).items()
        },
    }
    if len(draw.parties) <= MAX_PARTIES:
        retraining = Retraining(model, draw, turn)
        rows = np.array([len(y) for _, y in draw.parties.values()])
        record["truth"] = {
            "over hospitals": retraining.values(),
            "over patients, epsilon 0.25": retraining.values(partial(over_patients, 0.25, rows**0)),
            "over patients, epsilon 1": retraining.values(partial(over_patients, 1, rows**0)),
            "over patients by rows, epsilon 0.25": retraining.values(partial(over_patients, 0.25, rows)),
        }
        record["scores"] = {
            "ours": honest.shares,
            "equal": dict.fromkeys(honest.rows, 1),
            "rows": honest.rows,
            "deviation": {party: np.nan_to_num(value) for party, value in honest.deviation.items()},
            **update_scores(model, draw, turn),
        }
    return record


def run_all(measure: Callable[..., dict], description: str | None) -> list[dict]:
    """Every draw of the consortia that the command line names."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of public data sets")
    parser.add_argument("--seed", type=int, default=1, help="the rule's constants were chosen on seed 0")
    parser.add_argument("--draws", type=int, default=8)
    parser.add_argument("--only", nargs="+", default=[""], help="the consortia whose names hold one of these")
    parser.add_argument("--save", type=Path, help="a file for every measurement, as JSON")
    options = parser.parse_args()

    names = [name for name in consortia(options.folder, options.seed) if any(text in name for text in options.only)]
    jobs = [
        (options.folder, options.seed, name, turn, options.draws) for name in names for turn in range(options.draws)
    ]
    records = Parallel(n_jobs=-1, verbose=5)(delayed(measure)(*job) for job in jobs)
    if options.save:
        options.save.write_text(json.dumps(records, default=sorted))
    return records


if __name__ == "__main__":
    from payouts import measure  # under its module's name, so that the workers keep their cached tables

    print_tables(run_all(measure, __doc__))
