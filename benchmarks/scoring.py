"""The server's scores and a whole valuation, against solving or retraining for each coalition, on synthetic rows."""

import time
from argparse import Namespace
from collections.abc import Iterable
from functools import partial

import numpy as np
import torch
from networks import paper_mlp
from timing import best_time, fresh, peak_memory, row, synthetic_parties, table
from update_scores import ROUNDS, update_scores

from drdv_fl import value_parties
from drdv_fl.definitions.limits import FEATURES
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.method import METHOD
from drdv_fl.methods.gradients.party.summarise import summarise
from drdv_fl.methods.gradients.summary import Summary
from drdv_fl.methods.recipe import Recipe
from drdv_fl.methods.scorer import Scorer
from drdv_fl.stress.learner import Learner
from drdv_fl.stress.splits import natural_sites

MODEL = partial(paper_mlp, 20, 2)
TWELVE = np.geomspace(100, 5000, 12).astype(int)
RETRAINED = 24  # random coalitions, whose mean time stands for all


def summaries(sizes: Iterable[int], features: int = FEATURES, device: str = "cpu") -> dict[str, Summary]:
    recipe, secret = Recipe(MODEL, features=features, device=device), Secret.for_rehearsal(0)
    return {name: summarise(lambda x=x: x, recipe, secret, "") for name, x in synthetic_parties(sizes).items()}


def scored(sizes: Iterable[int]) -> tuple[float, float, float]:
    """The time of the rule, the memory by then, and the further time of the values of whole parties."""
    value = partial(Scorer(METHOD, rehearsal=True).value, summaries(sizes))
    start = time.perf_counter()
    valuation = value()
    seconds = time.perf_counter() - start
    return seconds, peak_memory(), best_time(lambda: valuation.semivalues, 1)


def run(_: Namespace) -> None:
    system, labels = torch.randn(FEATURES, 2 * FEATURES).double().cov(), torch.randn(FEATURES, 2).double()
    solve = best_time(lambda: torch.cholesky_solve(labels, torch.linalg.cholesky(system)), 30)
    table("Scoring", "Parties", "Time (s)", "In Cholesky solves", "Peak memory (GB)", "Shapley values of parties (s)")
    for name, sizes in [
        ("12 of 100 to 5,000 rows", TWELVE),
        ("100 of 100 to 1,000 rows", np.geomspace(100, 1000, 100).astype(int)),
        ("1,000 of 50 rows", [50] * 1000),
    ]:
        (seconds, peak, game), _ = fresh(scored, sizes)
        row(name, seconds, round(seconds / solve), peak, game)

    parties, generator = synthetic_parties(TWELVE * 4 // 3), np.random.default_rng(0)
    draw = natural_sites(parties).draw(generator)
    own, learner = best_time(partial(value_parties, MODEL, draw.parties), 2), Learner(MODEL, draw)

    def retrain() -> None:
        coalition = {name: rows for name, rows in draw.parties.items() if generator.random() < 0.5}
        learner.trained(coalition, 0)

    retrain()
    retraining = 2**12 * best_time(lambda: [retrain() for _ in range(RETRAINED)], 1) / RETRAINED
    per_round = ROUNDS * best_time(partial(update_scores, MODEL, draw, 0, 1), 1)
    table("A whole valuation of 12 parties", "Time (s)", "x Shapley by retraining", "x per-round Shapley")
    row(own, retraining / own, per_round / own)
