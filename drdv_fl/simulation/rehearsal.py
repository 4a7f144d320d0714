"""A consortium's whole Flower run, in one process."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg
from numpy.typing import NDArray

from drdv_fl.default_models import forest, network
from drdv_fl.flower.client import contribute
from drdv_fl.flower.grid import InProcessGrid
from drdv_fl.flower.site import MIN_ROWS, NAME
from drdv_fl.flower.strategy import DRDVStrategy, RewardedResult
from drdv_fl.randomness import seeded
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.simulation.consortium import Consortium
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
    model = partial(network, consortium.inputs, consortium.classes or 1)
    pooled = np.concatenate([y for _, y in parties.values()])
    mean, spread = pooled.mean(), pooled.std()

    def training_rows(context: Context) -> tuple[NDArray[Any], ...]:
        X, y = parties[str(context.node_config[NAME])]
        return X, y if consortium.classes else (y - mean) / spread

    def round_done(server_round: int, _: ArrayRecord) -> None:
        progress("Training with FedAvg", server_round, rounds)

    grid = _grid(
        training_app(model, training_rows), model, consortium, min_rows, partial(progress, "Summarising and scoring")
    )
    strategy = DRDVStrategy(FedAvg(fraction_evaluate=0), rewards=policy, rehearsal=True, seed=seed, **recording)
    with seeded(seed):
        return strategy.start(grid, ArrayRecord(model().state_dict()), num_rounds=rounds, evaluate_fn=round_done)


def rehearse_bagged(
    consortium: Consortium, policy: RewardPolicy, *, seed: int, min_rows: int, progress: Progress, **recording: Any
) -> RewardedResult:
    """The same under Data-OOB, with a random forest at each party."""
    from drdv_fl.flower.bagged import DataOOBStrategy  # only this method pays for importing scikit-learn's forests

    model = forest(bool(consortium.classes), max(len(y) for _, y in consortium.parties.values()))
    grid = _grid(ClientApp(), model, consortium, min_rows, partial(progress, "Fitting and judging"))
    return DataOOBStrategy(rewards=policy, rehearsal=True, seed=seed, **recording).start(grid)


def _grid(
    app: ClientApp, model: Any, consortium: Consortium, min_rows: int, progress: Callable[[int, int], None]
) -> InProcessGrid:
    def rows(context: Context) -> tuple[NDArray[Any], ...]:
        progress(int(context.node_config["partition-id"]), len(consortium.parties))
        return consortium.parties[str(context.node_config[NAME])]

    nodes: dict[str, Any] = {name: {MIN_ROWS: min_rows} for name in consortium.parties}
    return InProcessGrid(contribute(app, model=model, data=rows, rehearsal=True), nodes)
