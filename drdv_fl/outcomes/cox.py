"""Times and events in a simulation, where a network's one output is the log hazard ratio of a Cox model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.limits import Task
from drdv_fl.outcomes.metrics import Measured, concordance
from drdv_fl.outcomes.regression import SimulatedRegression
from drdv_fl.outcomes.survival import martingale_residuals


def partial_losses(risks: Tensor, targets: Tensor) -> Tensor:
    """Minus each row's term of the log partial likelihood, with Breslow's rule for ties, (rows,).

    Parameters
    ----------
    risks : (rows,)
    targets : (rows, 3)
        The time, the event and the number of the site. A patient is compared only with those of its own site.
    """
    times, events, sites = targets.double().T.contiguous()
    places = sites * (times.max() + 1) - times  # by site, and within it from the longest time to the shortest
    ordered, order = places.sort()
    shifted = risks.double() - risks.detach().max()
    sums = torch.nn.functional.pad(shifted[order].exp().cumsum(0), (1, 0))
    at_risk = sums[torch.searchsorted(ordered, places, right=True)] - sums[torch.searchsorted(sites[order], sites)]
    return (at_risk.maximum(shifted.exp()).log() - shifted).mul(events).to(risks.dtype)


@dataclass(frozen=True)
class CoxTraining:
    """The `Training` of times and events. `ordered` are the consortium's labels, from the best outcome to the worst."""

    ordered: NDArray[Any]

    def targets(self, y: NDArray[Any], sites: NDArray[np.intp] | None = None) -> Tensor:
        return torch.from_numpy(np.column_stack([y, np.zeros(len(y)) if sites is None else sites])).float()

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return partial_losses(output.flatten(), targets).mean()

    def predictions(self, output: Tensor) -> Tensor:
        return output

    def errors(self, predictions: Tensor, targets: Tensor) -> Tensor:
        return partial_losses(predictions[:, 0], targets)

    def estimates(self, predictions: Tensor) -> NDArray[Any]:
        return np.asarray(predictions.numpy())

    def labels(self, predictions: Tensor) -> NDArray[Any]:
        """The consortium's outcomes, dealt out in the order of the predicted risks."""
        ranks = predictions[:, 0].argsort().argsort().numpy()
        return np.asarray(self.ordered[((ranks + 0.5) / len(ranks) * len(self.ordered)).astype(int)])


class SimulatedSurvival:
    """The `SimulatedLabels` of (time, event) pairs."""

    task: Task = "survival"
    outputs = 1
    has_unit = False
    metric = "concordance"

    def training(self, y: NDArray[Any]) -> CoxTraining:
        return CoxTraining(y[self.plain(y).argsort(kind="stable")])

    def plain(self, y: NDArray[Any]) -> NDArray[Any]:
        return martingale_residuals(y)

    def measure(self, estimates: NDArray[Any], y: NDArray[Any]) -> Measured | None:
        return concordance(estimates[:, 0], y[:, 0], y[:, 1] > 0)

    def flipped(self, y: NDArray[Any]) -> NDArray[Any]:
        """The patient with the best outcome gets the worst, and so on."""
        order = self.plain(y).argsort(kind="stable")
        return np.asarray(y[order[::-1][order.argsort()]])

    def strata(self, y: NDArray[Any]) -> NDArray[Any]:
        return SimulatedRegression().strata(self.plain(y))

    def speciality(self, y: NDArray[Any]) -> NDArray[np.bool] | None:
        return None

    def withheld_rows(self, y: NDArray[Any], weights: NDArray[np.float64]) -> int:
        return 0
