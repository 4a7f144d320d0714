"""The strategy for bagged models, which need no training rounds."""

from typing import Any

from flwr.app import ArrayRecord
from flwr.server.strategy import Strategy as LegacyStrategy
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result, Strategy

from drdv_fl.flower.strategy import DRDVStrategy, RewardedResult


class DataOOBStrategy(DRDVStrategy):
    """Values parties that each fit a bagged model, and hands every member the union of their models.

    It takes the arguments of `DRDVStrategy`, but for `method`, `every` and `summaries`. The union needs no training,
    so `strategy` may be left out. In a rehearsal, the result of `start` has the union as `model`.
    """

    def __init__(self, strategy: Strategy | LegacyStrategy | None = None, **settings: Any) -> None:
        super().__init__(NoTraining() if strategy is None else strategy, method="data-oob", **settings)

    def start(self, grid: Grid, initial_arrays: ArrayRecord | None = None, *args: Any, **kwargs: Any) -> RewardedResult:
        """Gather the learners and the judgements, run the inner strategy if any, settle, and send out the union."""
        return super().start(grid, ArrayRecord() if initial_arrays is None else initial_arrays, *args, **kwargs)


class NoTraining(FedAvg):
    """An inner strategy that sends no message."""

    def start(self, *args: Any, **kwargs: Any) -> Result:
        return Result()

    def summary(self) -> None:
        """There are no settings."""
