"""Measure what cheating, and lying as a judge, gains under Data-OOB on the consortia.

python benchmarks/bagged_payouts.py FOLDER [--seed N] [--draws N] [--only TEXT] [--save FILE]
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from payout_tables import cheating, honest, means, show
from payouts import cheating_record, honest_record, population, run_all

from drdv_fl.methods.bagged.judgement import Judgement
from drdv_fl.stress.runner import draw_bench
from drdv_fl.stress.trials import Bench
from drdv_fl.stress.truth import misplaced
from drdv_fl.tables.models import forest


def lies(truth: Judgement, liar: str, friend: str) -> Iterator[tuple[str, Judgement]]:
    """Reports in which each model's predictions are some multiple of the labels plus noise of their own."""
    models, labels = truth.layout.models, truth.gram[-1, -1]

    def report(slopes: dict[str, float], noise: float) -> Judgement:
        mix, gram, means = np.eye(len(models) + 1), truth.gram.copy(), truth.means.copy()
        for model in map(models.index, slopes):
            mix[model], means[model] = slopes[models[model]] * mix[-1], means[-1]
        gram = mix @ gram @ mix.T + np.diag([noise * labels * (model in slopes) for model in (*models, None)])
        return replace(truth, gram=(gram + gram.T) / 2, means=means)

    peers = [model for model in models if model != liar]
    yield "peers are useless", report(dict.fromkeys(peers, 0), 100)
    yield "one peer is useless", report({friend: 0}, 100)
    yield "one peer is perfect", report(dict.fromkeys(peers, 0) | {friend: 1}, 0)
    for correlation in (0.3, 0.6, 0.99):
        yield f"own correlation {correlation}", report({liar: correlation}, 1 - correlation**2)


def lying(bench: Bench, liar: str) -> dict[str, dict[str, float]]:
    judgements, before = bench.rehearsal.parties.replies(bench.replies, again=True), bench.honest.shares
    earned = before[liar] + bench.honest.held[liar]
    friend, found = next(name for name in bench.honest.judges if name != liar), {}
    for kind, lie in lies(judgements[liar], liar, friend):
        after = bench.rehearsal.scorer.value(judgements | {liar: lie}).shares
        others = {name: share for name, share in before.items() if name != liar}
        found[kind] = {
            "moved": misplaced(before, after),
            "among": misplaced(others, after),
            "ratio": after[liar] / earned,
        }
    return found


def measure(folder: Path, seed: int, name: str, turn: int, draws: int) -> dict:
    patients = population(folder, seed, name)
    model = forest(bool(patients.classes))
    bench = draw_bench(model, patients, seed, turn)
    cheater = bench.cheater(turn, draws)
    record = honest_record(name, patients, bench) | cheating_record(patients, model, bench, cheater)
    return record | {"lies": lying(bench, cheater)}


def print_tables(records: list[dict]) -> None:
    cheating(records)
    honest(records)
    told = pd.DataFrame(
        {"consortium": r["consortium"], "lie": lie, **figures} for r in records for lie, figures in r["lies"].items()
    )
    show("Per cent of the pot that a lying judge moves", 100 * means(told, "lie", "moved"))
    show("Per cent of the others' pay that it moves among them", 100 * means(told, "lie", "among"))
    show("Its pay over its honest pay", means(told, "lie", "ratio"))
    show("The most in any draw", told.groupby("consortium", sort=False)[["moved", "among", "ratio"]].max())


if __name__ == "__main__":
    from bagged_payouts import measure  # under its module's name, so that the workers keep their cached tables

    print_tables(run_all(measure, __doc__))
