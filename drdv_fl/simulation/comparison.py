"""Whether joining pays: each hospital's own model, the federation's and one of pooled rows, on held-out patients."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import stdtrit
from torch import Tensor, nn

from drdv_fl.numerics.randomness import seeded
from drdv_fl.outcomes.metrics import Measured
from drdv_fl.outcomes.protocols import SimulatedLabels
from drdv_fl.simulation.holdout import Holdout, Rows
from drdv_fl.simulation.training import train_round
from drdv_fl.tables.models import forest

MIN_HELD_OUT = 10  # patients, below which an interval says next to nothing
TREES = 25  # of each forest here, so that comparing takes far less time than valuing

# From inputs, (rows, inputs), to estimates, (rows, outputs).
Model = Callable[[NDArray[np.float32]], NDArray[Any]]


class Interval(NamedTuple):
    """A figure with its 95% interval over other samples of held-out patients."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """One hospital's figures on its held-out `patients`. `gain` is the federated model's less its own."""

    patients: int
    alone: Interval
    federated: Interval
    pooled: Interval
    gain: Interval


class Models(NamedTuple):
    """`alone` trains the model of the hospital with that name."""

    alone: Callable[[str], Model]
    federated: Model
    pooled: Model


def compare(holdout: Holdout, labels: SimulatedLabels, models: Models) -> dict[str, Comparison]:
    """By hospital, but for those that have too few held-out patients or cases."""
    comparisons = {}
    for name, (X, y) in holdout.test.items():
        federated = labels.measure(models.federated(X), y) if len(y) >= MIN_HELD_OUT else None
        if federated is None:
            continue
        alone, pooled = (labels.measure(model(X), y) for model in (models.alone(name), models.pooled))
        assert alone and pooled  # whether there is a figure depends only on the labels
        difference = federated.influences - alone.influences
        gain = Measured(federated.value - alone.value, difference, federated.cases, federated.bounded)
        comparisons[name] = Comparison(
            len(y), _interval(alone), _interval(federated), _interval(pooled), _interval(gain, signed=True)
        )
    return comparisons


def _interval(figure: Measured, signed: bool = False) -> Interval:
    """By Student's t. A part gets half a case's error more, since a perfect one would otherwise seem certain."""
    variance = np.square(figure.influences).sum() * figure.cases / (figure.cases - 1)
    margin = float(stdtrit(figure.cases - 1, 0.975) * np.sqrt(variance + figure.bounded / (2 * figure.cases) ** 2))
    highest = 1.0 if figure.bounded else np.inf
    lowest = -highest if signed else 0.0
    return Interval(figure.value, max(lowest, figure.value - margin), min(highest, figure.value + margin))


def networks(
    holdout: Holdout,
    labels: SimulatedLabels,
    factory: Callable[[], nn.Module],
    federated: Mapping[str, Tensor],
    rounds: int,
    seed: int,
) -> Models:
    """The network with the `federated` weights, and networks that are trained from its start for as many `rounds`."""
    X, y, sites = _pooled(holdout.train)
    training = labels.training(y)

    def estimates(net: nn.Module, X: NDArray[np.float32]) -> NDArray[Any]:
        with torch.no_grad():
            return training.estimates(training.predictions(net(torch.from_numpy(X))))

    def trained(X: NDArray[np.float32], targets: Tensor) -> Model:
        with seeded(seed):
            net = factory()
            for _ in range(rounds):
                train_round(net, X, targets, training)
        return partial(estimates, net)

    def alone(name: str) -> Model:
        own_X, own_y = holdout.train[name]
        return trained(own_X, training.targets(own_y))

    with seeded(seed):
        shared = factory()
    shared.load_state_dict(federated)
    return Models(alone, partial(estimates, shared), trained(X, training.targets(y, sites)))


def forests(holdout: Holdout, labels: SimulatedLabels, members: Collection[str], seed: int) -> Models:
    """Each hospital's forest, the mean of those of the `members` as in the union, and a forest of all the rows."""
    classes = labels.task == "classification"
    parties = {name: (X, labels.plain(y)) for name, (X, y) in holdout.train.items() if len(y)}

    def fitted(X: NDArray[np.float32], y: NDArray[Any]) -> Model:
        model = forest(classes, len(y)).set_params(n_estimators=TREES, random_state=seed % 2**32).fit(X, y)
        if not classes:
            return lambda X: model.predict(X)[:, None]
        return lambda X: model.predict_proba(X) @ np.eye(labels.outputs)[model.classes_]

    own = {name: fitted(*rows) for name, rows in parties.items()}
    X, y, _ = _pooled(parties)
    return Models(own.__getitem__, lambda X: np.mean([own[name](X) for name in members], axis=0), fitted(X, y))


def _pooled(parties: Mapping[str, Rows]) -> tuple[NDArray[np.float32], NDArray[Any], NDArray[np.intp]]:
    """All the rows, and the number of each one's hospital."""
    inputs, labels = zip(*parties.values(), strict=True)
    return np.concatenate(inputs), np.concatenate(labels), np.arange(len(labels)).repeat(list(map(len, labels)))
