"""Data-OOB against pyDVL: speed, memory, the values themselves, and finding flipped labels."""

import json
import tempfile
import tracemalloc
from argparse import Namespace
from functools import partial
from pathlib import Path

import numpy as np
from consortia import Data
from sklearn import ensemble
from sklearn.metrics import roc_auc_score
from timing import ask_peers, best_time, row, synthetic_parties, table

from drdv_fl import data_oob

FLIPPED = 0.1
MAX_ROWS = 10_000


def both(peers: Path | None, kind: str, X: np.ndarray, y: np.ndarray, **settings: object) -> tuple:
    """The fitted model, and pyDVL's time and values for the same one."""
    settings |= {"random_state": 0, "n_jobs": -1}
    model = getattr(ensemble, kind)(**settings).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "case.npz"), X=X, y=y, model=kind, settings=json.dumps(settings))
        seconds = ask_peers(peers, "data-oob", path).get("seconds", np.nan)
        return model, seconds, np.load(path.with_suffix(".npy")) if peers else np.full(len(y), np.nan)


def run(options: Namespace) -> None:
    table("Data-OOB", "Model", "Rows", "Learners", "Time (s)", "x pyDVL", "Largest difference", "Memory (MB)")
    for kind, rows, learners in [
        ("RandomForestClassifier", 1000, 100),
        ("RandomForestClassifier", 100_000, 25),
        ("RandomForestClassifier", 100_000, 100),
        ("BaggingRegressor", 5000, 50),
    ]:
        X, y = synthetic_parties([rows])["site-0"]
        y = y if "Class" in kind else y + X[:, 3].astype(float)
        model, peer, theirs = both(options.peers, kind, X, y, n_estimators=learners)
        seconds = best_time(partial(data_oob, model, X, y), 3)
        tracemalloc.start()
        difference, peak = np.nanmax(np.abs(data_oob(model, X, y) - theirs)), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(kind, f"{rows:,}", learners, seconds, peer / seconds, float(difference), peak / 1e6)
    if options.data:
        flipped_labels(Data(options.data), options.peers)


def flipped_labels(data: Data, peers: Path | None) -> None:
    table("With 10% of the labels flipped", "Table", "Flipped among the lowest tenth", "pyDVL", "AUC", "pyDVL")
    (stroke, trial), (diabetes, visits), (housing, prices) = data.stroke(), data.diabetes(), data.housing()
    heart = [np.concatenate(part) for part in zip(*data.heart().patients.values(), strict=True)]
    for name, (X, labels) in {
        "heart disease": heart,
        "stroke outcome": (stroke, trial.OCCODE < 3),
        "readmission": (diabetes, visits.readmitted == "<30"),
        "dear housing": (housing, prices > prices.median()),
    }.items():
        generator = np.random.default_rng(0)
        rows = generator.permutation(len(X))[:MAX_ROWS]
        flipped = generator.permutation(len(rows)) < FLIPPED * len(rows)
        X, y = X[rows], np.asarray(labels, dtype=int)[rows] ^ flipped
        model, _, theirs = both(peers, "RandomForestClassifier", X, y, n_estimators=200)
        # Rounded, so that the last digit of a mean breaks no tie.
        values = [np.nan_to_num(found).round(9) for found in (data_oob(model, X, y), theirs)]
        shares = (flipped[found.argsort(kind="stable")[: flipped.sum()]].mean() for found in values)
        row(name, *map(float, shares), *(float(roc_auc_score(flipped, -found)) for found in values))
