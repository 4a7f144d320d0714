"""The server's scores and a party's summary on a CUDA card, against the same machine's CPU."""

from argparse import Namespace
from functools import partial

import numpy as np
import summaries as party
from scoring import TWELVE, summaries
from timing import best_time, row, table

from drdv_fl.methods.gradients.method import METHOD
from drdv_fl.methods.scorer import Scorer
from drdv_fl.rule.valuation import Valuation

CASES = [
    (TWELVE, 1024),
    (np.geomspace(100, 1000, 100).astype(int), 1024),
    (np.geomspace(100, 5000, 100).astype(int), 4096),
]


def timed(replies: dict, device: str, repeats: int) -> tuple[float, Valuation]:
    found, value = [], partial(Scorer(METHOD, rehearsal=True, device=device).value, replies)
    return best_time(lambda: found.append(value()), repeats), found[-1]


def run(_: Namespace) -> None:
    table("All scores", "Parties", "Features", "Card (s)", "CPU (s)", "Ratio", "Largest difference of a share")
    for sizes, features in CASES:
        replies = summaries(sizes, features, "cuda")  # they lie in the host's memory, as they do when they arrive
        (card, first), (cpu, second) = timed(replies, "cuda", 2), timed(replies, "cpu", 1)
        row(len(sizes), features, card, cpu, cpu / card, max(abs(first.shares[n] - second.shares[n]) for n in replies))
    table("A summary of 1,000,000 rows", "Card (s)", "CPU (s)")
    row(party.seconds(10**6, "cuda"), party.seconds(10**6, "cpu"))
