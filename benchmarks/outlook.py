"""Check what further patients and a candidate are said to add, by really adding them and measuring on other patients.

python benchmarks/outlook.py FOLDER [--seed N] [--draws N]

The model is the rule's own, a ridge regression on the leading axes of the gradient features. The loss is measured on
patients that no party brought.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from consortia import Data
from payout_tables import show
from payouts import data_parser
from torch import Tensor

from drdv_fl import value_parties
from drdv_fl.definitions.limits import NEXT_PATIENTS
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.features.drawing import drawn_network
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.sketch import Features
from drdv_fl.identity.secret import Secret
from drdv_fl.numerics.arrays import HOST
from drdv_fl.rule.robust import smooth_drge
from drdv_fl.tables.models import network

FEATURES = 256
SIZES = (150, 300, 450, 300)  # the last is the candidate's
HELD_OUT = 2000
ADDITIONS = 10  # samples of further patients at each hospital
Rows = tuple[np.ndarray, np.ndarray]


class Truth:
    """Fits on positions among each hospital's patients, and gives each member's loss on its last `HELD_OUT`."""

    def __init__(self, pools: list[Rows], model: partial, ridge: float, seed: int) -> None:
        secret = Secret.for_rehearsal(seed)
        example = Inputs.of(pools[0][0][:2])
        net = drawn_network(model, secret.key("weights"), example, HOST)
        features = Features(net, seed, example, FEATURES, secret.key("sketch"), HOST)
        rows = [features(Inputs.of(X)).double() for X, _ in pools]
        brought = torch.cat([own[:size] for own, size in zip(rows[:-1], SIZES, strict=False)])
        axes = torch.linalg.eigh(brought.T.cov()).eigenvectors[:, -RULE.axes :]
        self._rows = [(own @ axes, torch.from_numpy(y)) for own, (_, y) in zip(rows, pools, strict=True)]
        self._ridge = ridge * torch.eye(RULE.axes)
        self._judges = [self._centred(party, np.arange(-HELD_OUT, 0)) for party in range(len(pools) - 1)]

    def _centred(self, party: int, positions: np.ndarray) -> tuple[Tensor, Tensor]:
        F, y = (part[positions] for part in self._rows[party])
        return F - F.mean(0), (y - y.mean()) / y.std(correction=0)

    def losses(self, brought: dict[int, np.ndarray]) -> Tensor:
        F, y = map(torch.cat, zip(*(self._centred(party, own) for party, own in brought.items()), strict=True))
        model = torch.linalg.solve(F.T @ F + self._ridge, F.T @ y)
        return torch.stack([(F @ model - y).square().mean() for F, y in self._judges])


def draw(hospitals: list[Rows], seed: int) -> dict[str, float]:
    generator = np.random.default_rng(seed)
    orders = [generator.permutation(len(y))[: HELD_OUT + 1500] for _, y in hospitals]
    pools = [(X[order], y[order]) for (X, y), order in zip(hospitals, orders, strict=True)]
    parties = {str(party): (X[:size], y[:size]) for party, ((X, y), size) in enumerate(zip(pools, SIZES, strict=True))}
    *members, candidate = parties
    model = partial(network, pools[0][0].shape[1], 1)
    before = value_parties(model, {name: parties[name] for name in members}, features=FEATURES, seed=seed)
    joined = value_parties(model, parties, features=FEATURES, seed=seed)

    truth = Truth(pools, model, before.ridge, seed)
    brought = {party: np.arange(size) for party, size in enumerate(SIZES[:-1])}
    base = torch.tensor(SIZES[:-1]).double() / sum(SIZES[:-1])
    now = truth.losses(brought)
    reducible = base @ (1 - now)

    def fall(added: dict[int, np.ndarray]) -> float:
        remaining = now - truth.losses(brought | added)
        return float(smooth_drge(remaining, base, reducible) - smooth_drge(0 * remaining, base, reducible))

    figures = {}
    for party, own in brought.items():
        further = [len(own) + start * NEXT_PATIENTS + np.arange(NEXT_PATIENTS) for start in range(ADDITIONS)]
        figures[f"hospital {party + 1}", "said"] = before.next_gain.get(str(party), np.nan)
        figures[f"hospital {party + 1}", "found"] = np.mean([fall({party: np.append(own, new)}) for new in further])
    figures["candidate", "said"] = joined.last_gain.get(candidate, np.nan)
    figures["candidate", "found"] = fall({len(members): np.arange(SIZES[-1])})
    return figures


def consortia(folder: Path, seed: int) -> dict[str, list[Rows]]:
    """Each is dealt at random to simulated hospitals. If it is noisy, the second and the last have noisier labels."""
    data = Data(folder)
    X, table = data.diabetes()
    generator = np.random.default_rng(seed)
    found = {}
    for name, (inputs, labels) in {"housing": data.housing(), "stay": (X, table.time_in_hospital)}.items():
        y = np.asarray(labels, dtype=float)
        parts = np.array_split(generator.permutation(len(y)), len(SIZES))
        found[name] = [(inputs[part], y[part]) for part in parts]
        noise = [y.std() * (party % 2) * generator.standard_normal(len(part)) for party, part in enumerate(parts)]
        found[f"{name}, noisy"] = [(own_X, own_y + x) for (own_X, own_y), x in zip(found[name], noise, strict=True)]
    return found


if __name__ == "__main__":
    options = data_parser(__doc__, draws=20).parse_args()
    seeds = range(1000 * options.seed, 1000 * options.seed + options.draws)
    rows = {}
    for name, hospitals in consortia(options.folder, options.seed).items():
        draws = 1000 * pd.DataFrame([draw(hospitals, seed) for seed in seeds])
        said, found = (draws[[column for column in draws if column[1] == kind]].values for kind in ("said", "found"))
        errors = np.square(said - found)
        rows[name] = {", ".join(column): mean for column, mean in draws.mean().items()}
        rows[name]["error of one draw, hospitals"] = np.sqrt(np.nanmean(errors[:, :-1]))
        rows[name]["error of one draw, candidate"] = np.sqrt(np.nanmean(errors[:, -1]))
    show("The fall in DRGE, in thousandths of the labels' variance", pd.DataFrame(rows).T)
