"""Small models and synthetic consortia."""

import csv
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from torch import nn

from drdv_fl import value_parties
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.features.drawing import drawn_network
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.sketch import Features
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.party import joining
from drdv_fl.methods.gradients.party.summarise import summarise
from drdv_fl.methods.recipe import Recipe
from drdv_fl.methods.registry import method_named
from drdv_fl.methods.scorer import Scorer

ROOT = Path(__file__).parent.parent
INPUTS = 5
FEATURES = 48
TASKS = ["regression", "two classes", "classification"]
SECRET = Secret.for_rehearsal(0)


def net(outputs=3):
    return nn.Sequential(nn.Linear(INPUTS, 24), nn.Tanh(), nn.Linear(24, outputs))


def net64():
    return net().double()


def rows(count, seed=0, task="classification"):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(count, INPUTS))
    scores = X[:, :3] + 0.3 * generator.normal(size=(count, 3))
    if task == "two classes":
        return X, (scores.argmax(1) == 0) * 1
    return X, scores.argmax(1) if task == "classification" else scores[:, 0] - scores[:, 1] ** 2 / 2


def parties(sizes=(60, 90, 120), seed=0, task="classification"):
    return {chr(ord("a") + i): rows(size, 1000 * seed + i, task) for i, size in enumerate(sizes)}


def summary(data, model=net64, secret=SECRET, period="", **settings):
    """Batches of a given `batch_size` are not joined, so that a few rows show what happens between batches."""
    recipe = Recipe(model, **{"features": FEATURES, "device": "cpu", **settings})
    with patch.object(joining, "MAX_BYTES", 0 if "batch_size" in settings else joining.MAX_BYTES):
        return summarise(lambda: data, recipe, secret, period)


def value(parties, **settings):
    return value_parties(net64, parties, **{"features": FEATURES, **settings})


def score(replies, method="deviation", **settings):
    return Scorer(method_named(method), rehearsal=True, **settings).value(replies)


def changed_rule(**constants):
    """A context in which the payout rule has other constants."""
    return patch.dict(vars(RULE), constants)


def wide_net():
    """With enough gradient directions for repeats to show."""
    return nn.Sequential(nn.Linear(12, 64), nn.ReLU(), nn.Linear(64, 2))


def noisy_parties(sizes=(200, 300, 400, 250, 350), seed=0):
    generator = np.random.default_rng(seed)
    inputs = {chr(ord("a") + i): generator.normal(size=(size, 12)).astype("f4") for i, size in enumerate(sizes)}
    return {name: (X, (X[:, :3].sum(1) + 1.5 * generator.normal(size=len(X)) > 0) * 1) for name, X in inputs.items()}


def row_features(X, secret, model=net, features=FEATURES):
    """Each row's unblinded features under that secret."""
    rows, cpu = Inputs.of(torch.as_tensor(X).float()), torch.device("cpu")
    net = model if isinstance(model, Kernel) else drawn_network(model, secret.key("weights"), rows[:2], cpu)
    return Features(net, secret.seed("weights"), rows, features, secret.key("sketch"), cpu)(rows).double().numpy()


def assert_nothing_private(wire, folder, rows, model, features):
    """`wire` holds no key from `folder`, no exception text, and no pair of a row's numbers or features."""
    key = PrivateKey.load(folder / "a.key")
    secret = Roster.load(folder / "roster.toml").secret(key)
    keys = [secret.value, secret.key("sketch"), secret.key("blinding/2027"), bytes.fromhex(key.private_key)]
    assert len(wire) > 2**18 and b"patient" not in wire
    assert not any(form in wire for value in keys for form in (value, value.hex().encode()))
    private = [rows[:, :2], row_features(rows, secret, model, features)[:, :2]]
    assert not any(pair.astype(kind).tobytes() in wire for part in private for pair in part for kind in ("f4", "f8"))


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
