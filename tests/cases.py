"""Small models and synthetic consortia."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
from torch import nn

from drdv_fl.identity.secret import Secret
from drdv_fl.summary.build import Recipe, summarise

ROOT = Path(__file__).parent.parent
INPUTS = 5
FEATURES = 48
SECRET = Secret.for_rehearsal(0)


def net(outputs=3):
    return nn.Sequential(nn.Linear(INPUTS, 24), nn.Tanh(), nn.Linear(24, outputs))


def net64():
    return net().double()


def rows(count, seed=0, task="classification"):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(count, INPUTS))
    scores = X[:, :3] + 0.3 * generator.normal(size=(count, 3))
    return X, scores.argmax(1) if task == "classification" else scores[:, 0] - scores[:, 1] ** 2 / 2


def parties(sizes=(60, 90, 120), seed=0, task="classification"):
    return {chr(ord("a") + i): rows(size, 1000 * seed + i, task) for i, size in enumerate(sizes)}


def summary(data, model=net64, secret=SECRET, period="", **settings):
    return summarise(lambda: data, Recipe(model, **{"features": FEATURES, "device": "cpu", **settings}), secret, period)


def wide_net():
    """With enough gradient directions for repeats to show."""
    return nn.Sequential(nn.Linear(12, 64), nn.ReLU(), nn.Linear(64, 2))


def noisy_parties(sizes=(200, 300, 400, 250, 350), seed=0):
    generator = np.random.default_rng(seed)
    inputs = {chr(ord("a") + i): generator.normal(size=(size, 12)).astype("f4") for i, size in enumerate(sizes)}
    return {name: (X, (X[:, :3].sum(1) + 1.5 * generator.normal(size=len(X)) > 0) * 1) for name, X in inputs.items()}


def read_payouts(folder):
    with Path(folder, "payouts.csv").open(encoding="utf-8", newline="") as file:
        return {row["party"]: row for row in csv.DictReader(file)}


def table(count=240):
    """A clean table with a hospital column, numbers, text and gaps."""
    X, y = rows(count)
    frame = pd.DataFrame(
        {
            "hospital": np.resize(["Zürich", "007", "St Mary, North"], count),
            "age": (60 + 10 * X[:, 0]).round(),
            "blood pressure": (130 + 15 * X[:, 1]).round(1),
            "smoker": np.where(X[:, 2] > 0, "Yes", "No"),
            "outcome": np.where(y == 0, "Died", "Lived"),
        }
    )
    frame.loc[::7, "blood pressure"] = frame.loc[::11, "smoker"] = np.nan
    return frame
