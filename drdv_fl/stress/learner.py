"""Training the real network in one place, for the truth and for the free rider's labels."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError
from drdv_fl.features.model import instance
from drdv_fl.numerics.randomness import seeded
from drdv_fl.stress.population import Draw, Rows, pooled

EPOCHS = 10
BATCH_ROWS = 32
MAX_STEPS_PER_EPOCH = 20
LEARNING_RATE = 0.003


class Learner:
    """Trains networks from the factory `model` on the outcome of a `draw`, on the CPU.

    Raises
    ------
    InputError
        If the network cannot take the draw's rows, or has the wrong number of outputs.
    """

    def __init__(self, model: Callable[[], nn.Module], draw: Draw) -> None:
        self._model = model
        X, y = pooled(draw.parties)
        self._check_network(X[:2], draw.labels.outputs)
        self._training = draw.labels.training(y)

    def fresh(self, seed: int) -> nn.Module:
        """An untrained network, whose weights depend only on `seed`."""
        with seeded(seed):
            return instance(self._model).cpu().float()

    def trained(self, parties: Mapping[str, Rows], seed: int) -> nn.Module:
        """A network after ten epochs of Adam on the parties' pooled rows, at a rate that falls linearly to zero."""
        net = self.fresh(seed)
        if not any(len(y) for _, y in parties.values()):
            return net.eval()
        X, y = pooled(parties)
        inputs = torch.from_numpy(X)
        targets = self.targets(y)
        with seeded(seed):
            batches = _shuffled_batches(len(y))
            optimiser = torch.optim.Adam(net.parameters(), lr=LEARNING_RATE, fused=True)
            schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda done: 1 - done / len(batches))
            for batch in batches:
                net.zero_grad()
                loss = self.objective(net(inputs[batch]), targets[batch])
                loss.backward()
                optimiser.step()
                schedule.step()
        return net.eval()

    def targets(self, y: NDArray[Any]) -> Tensor:
        """What the network should predict, (rows, outputs): indicators of classes, or standardised values."""
        return self._training.targets(y)

    def objective(self, output: Tensor, targets: Tensor) -> Tensor:
        """The mean training loss of a batch, ()."""
        return self._training.loss(output, targets)

    def losses(self, net: nn.Module, rows: Rows) -> Tensor:
        """Each row's squared error, (rows,). For classes it is the Brier score, and for survival its Cox loss."""
        X, y = rows
        return self.errors(self._predictions(net, X), y)

    def errors(self, predictions: Tensor, y: NDArray[Any]) -> Tensor:
        """The same for any `predictions`, (rows, outputs)."""
        return self._training.errors(predictions, self.targets(y))

    def labels(self, net: nn.Module, X: NDArray[np.float32]) -> NDArray[Any]:
        """The label that `net` predicts for each row, (rows,)."""
        return self._training.labels(self._predictions(net, X))

    def _predictions(self, net: nn.Module, X: NDArray[np.float32]) -> Tensor:
        with torch.no_grad():
            output = net(torch.from_numpy(X))
        return self._training.predictions(output.reshape(len(X), -1))

    def _check_network(self, X: NDArray[np.float32], outputs: int) -> None:
        try:
            net = self.fresh(0).eval()
            net(torch.from_numpy(X)).view(len(X), outputs)
        except RuntimeError as error:
            wanted = f"rows of shape {X.shape[1:]} and give {outputs} outputs"
            raise InputError(f"The model must take {wanted}: {error}") from error


def _shuffled_batches(rows: int) -> list[Tensor]:
    """The positions of the rows in each batch of every epoch. Many rows make the batches larger, not more."""
    steps = min(MAX_STEPS_PER_EPOCH, math.ceil(rows / BATCH_ROWS))
    batches: list[Tensor] = []
    for _ in range(EPOCHS):
        batches += torch.randperm(rows).tensor_split(steps)
    return batches
