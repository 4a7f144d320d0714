"""A consortium's whole Flower run, in one process."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context
from flwr.serverapp.strategy import FedAvg
from numpy.typing import NDArray

from drdv_fl.flower.client import contribute
from drdv_fl.flower.grid import InProcessGrid
from drdv_fl.flower.site import MIN_ROWS, NAME
from drdv_fl.flower.strategy import DRDVStrategy, RewardedResult
from drdv_fl.randomness import seeded
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.simulation.network import network
from drdv_fl.simulation.training import training_app

# Called with the name of a stage, the steps that are done and the steps that it has.
Progress = Callable[[str, int, int], None]


def rehearse(
    consortium: Consortium,
    policy: RewardPolicy,
    *,
    seed: int,
    rounds: int,
    min_rows: int,
    progress: Progress,
    **recording: Any,
) -> RewardedResult:
    """Train with FedAvg and value the parties, through the same strategy and wrapper as a deployment.

    `recording` holds further arguments of the strategy.
    """
    parties = consortium.parties
    model = partial(network, next(iter(parties.values()))[0].shape[1], consortium.classes or 1)
    pooled = np.concatenate([y for _, y in parties.values()])
    mean, spread = pooled.mean(), pooled.std()

    def training_rows(context: Context) -> tuple[NDArray[Any], ...]:
        X, y = parties[str(context.node_config[NAME])]
        return X, y if consortium.classes else (y - mean) / spread

    def valued_rows(context: Context) -> tuple[NDArray[Any], ...]:
        progress("Summarising and scoring", int(context.node_config["partition-id"]), len(parties))
        return parties[str(context.node_config[NAME])]

    def round_done(server_round: int, _: ArrayRecord) -> None:
        progress("Training with FedAvg", server_round, rounds)

    app = contribute(training_app(model, training_rows), model=model, data=valued_rows, rehearsal=True)
    grid = InProcessGrid(app, {name: {MIN_ROWS: min_rows} for name in parties})
    strategy = DRDVStrategy(FedAvg(fraction_evaluate=0), rewards=policy, rehearsal=True, seed=seed, **recording)
    with seeded(seed):
        return strategy.start(grid, ArrayRecord(model().state_dict()), num_rounds=rounds, evaluate_fn=round_done)
