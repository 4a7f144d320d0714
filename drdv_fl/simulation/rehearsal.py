"""A consortium's whole Flower run, in one process."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Context
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg
from numpy.typing import NDArray

from drdv_fl.flower.client import contribute
from drdv_fl.flower.data_oob import NoTraining
from drdv_fl.flower.grid import InProcessGrid
from drdv_fl.flower.site import MIN_ROWS, NAME
from drdv_fl.flower.strategy import DRDVStrategy, RewardedResult
from drdv_fl.methods.registry import MethodName, method_named
from drdv_fl.numerics.randomness import seeded
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.simulation.comparison import Comparison, compare, forests, networks
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.simulation.training import training_app

Progress = Callable[[str, int, int], None]


def rehearse(
    consortium: Consortium,
    policy: RewardPolicy,
    *,
    method: MethodName,
    seed: int,
    rounds: int,
    min_rows: int,
    progress: Progress,
    **recording: Any,
) -> RewardedResult:
    """Value the parties with the method's default model, through the same strategy and wrapper as a deployment.

    Parameters
    ----------
    seed : int
        Fixes the network's weights, its training and the valuation.
    rounds : int
        The rounds of FedAvg for which a network is trained. A bagged model has none.
    min_rows : int
        A party with fewer usable patients declines.
    progress : callable
        Called with the name of a stage, the steps that are done and the steps that it has.
    **recording
        Further arguments of `DRDVStrategy`.
    """
    chosen = method_named(method)
    largest = max(len(y) for _, y in consortium.parties.values())
    model = chosen.default_model(consortium.inputs, consortium.classes, largest)

    def strategy(inner: FedAvg) -> DRDVStrategy:
        return DRDVStrategy(inner, rewards=policy, rehearsal=True, seed=seed, method=method, **recording)

    if chosen.relayed:
        grid = _grid(ClientApp(), model, consortium, min_rows, partial(progress, "Fitting and judging"))
        return strategy(NoTraining()).start(grid, ArrayRecord())

    def round_done(server_round: int, _: ArrayRecord) -> None:
        progress("Training with FedAvg", server_round, rounds)

    parties = consortium.holdout.train if consortium.holdout else consortium.parties
    training = consortium.labels.training(np.concatenate([y for _, y in parties.values()]))
    app = training_app(model, lambda context: parties[str(context.node_config[NAME])], training)
    grid = _grid(app, model, consortium, min_rows, partial(progress, "Summarising and scoring"))
    with seeded(seed):
        weights = ArrayRecord(model().state_dict())
        return strategy(FedAvg(fraction_evaluate=0)).start(grid, weights, num_rounds=rounds, evaluate_fn=round_done)


def compare_models(
    consortium: Consortium, result: RewardedResult, *, method: MethodName, seed: int, rounds: int
) -> dict[str, Comparison]:
    """Each hospital's own model beside the federation's, from `rehearse` with these settings, and a pooled one."""
    holdout = consortium.holdout
    assert holdout
    labels = consortium.labels
    chosen = method_named(method)
    if chosen.relayed:
        return compare(holdout, labels, forests(holdout, labels, result.allocation.valuation.judges, seed))
    factory = chosen.default_model(consortium.inputs, consortium.classes)
    return compare(
        holdout, labels, networks(holdout, labels, factory, result.arrays.to_torch_state_dict(), rounds, seed)
    )


def _grid(
    app: ClientApp, model: Any, consortium: Consortium, min_rows: int, progress: Callable[[int, int], None]
) -> InProcessGrid:
    """One node for each party. Each runs `app`, and reports progress when it loads its rows to be valued."""

    def rows(context: Context) -> tuple[NDArray[Any], ...]:
        progress(int(context.node_config["partition-id"]), len(consortium.parties))
        return consortium.data(str(context.node_config[NAME]))

    nodes: dict[str, Any] = {name: {MIN_ROWS: min_rows} for name in consortium.parties}
    return InProcessGrid(contribute(app, model=model, data=rows, task=consortium.labels.task, rehearsal=True), nodes)
