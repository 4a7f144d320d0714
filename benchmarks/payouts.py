"""Measure the payout rule against its targets on the consortia, beside its peers.

python benchmarks/payouts.py FOLDER [--seed N] [--draws N] [--only TEXT] [--save FILE]
"""

import argparse
import json
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from consortia import UNEVEN, consortia
from joblib import Parallel, delayed
from payout_tables import print_tables
from torch import nn
from update_scores import update_scores

from drdv_fl.methods.gradients.summary import Summary, pack
from drdv_fl.stress.population import Population
from drdv_fl.stress.runner import applicable, draw_bench
from drdv_fl.stress.trials import Bench
from drdv_fl.stress.truth import Retraining, misplaced
from drdv_fl.tables.models import network

REPORTED = ("shares", "held", "intervals", "neutral_shares", "rows", "flags", "agreement", "evidence")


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
        "huge row count": replace(summary, packed=1e4 * summary.packed, tally=10**4 * summary.tally, source=None),
        **bench.summaries({"one input": (X[:1].repeat(len(y), 0), y), "one label": (X, np.full_like(y, y[0]))}),
    }


def network_for(patients: Population) -> Callable[[], nn.Module]:
    return partial(network, next(iter(patients.patients.values()))[0].shape[1], patients.classes or 1)


def honest_record(name: str, patients: Population, bench: Bench) -> dict:
    figures = {figure: getattr(bench.honest, figure) for figure in REPORTED}
    return {"consortium": name, "specialist": patients.specialist, "honest": figures}


def cheating_record(patients: Population, model: object, bench: Bench, cheater: str) -> dict:
    trials = {behaviour: vars(bench.attempt(behaviour, cheater)) for behaviour in applicable(patients, model)}
    return {"cheater": cheater, "trials": trials, "seed": bench.reseeded()}


def measure(folder: Path, seed: int, name: str, turn: int, draws: int) -> dict:
    """Everything that is measured on one draw of one consortium."""
    patients = population(folder, seed, name)
    model = network_for(patients)
    bench = draw_bench(model, patients, seed, turn)
    cheater = bench.cheater(turn, draws)
    absent = bench.without(cheater).shares
    record = honest_record(name, patients, bench) | cheating_record(patients, model, bench, cheater)
    record["wild"] = {
        kind: misplaced(absent, bench.value(bench.replies | {cheater: wild}).shares)
        for kind, wild in wild_summaries(bench, cheater).items()
    }
    if name in UNEVEN:
        record["truth"] = Retraining(model, bench.draw, turn).values()
        record["scores"] = {
            "ours": bench.honest.shares,
            "rows": bench.honest.rows,
            "equal": dict.fromkeys(bench.honest.rows, 1),
            "deviation": bench.honest.deviation,
            **update_scores(model, bench.draw, turn),
        }
    return record


def data_parser(description: str | None, draws: int) -> argparse.ArgumentParser:
    """The options of every benchmark that draws consortia from the public data. `draws` is the default."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of public data sets")
    parser.add_argument("--seed", type=int, default=1, help="the rule's constants were chosen on seed 0")
    parser.add_argument("--draws", type=int, default=draws)
    return parser


def run_all(
    measure: Callable[..., dict], description: str | None, *, draws: int = 4, only: Collection[str] = ("",)
) -> list[dict]:
    """Every draw of the consortia that the command line names. `draws` and `only` are its defaults."""
    parser = data_parser(description, draws)
    parser.add_argument("--only", nargs="+", default=only, help="the consortia whose names hold one of these")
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
