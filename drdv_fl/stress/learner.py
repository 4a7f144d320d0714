"""Training the real network in one place, for the truth and for the free rider's labels."""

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
    """Fits a draw's task: cross-entropy for classes, or squared error on labels standardised over the draw."""

    def __init__(self, model: Callable[[], nn.Module], draw: Draw) -> None:
        self._model, self._classes = model, draw.classes
        X, y = pooled(draw.parties)
        try:
            self.fresh(0).eval()(torch.from_numpy(X[:2])).view(2, draw.classes or 1)
        except RuntimeError as error:
            wanted = f"rows of shape {X.shape[1:]} and give {draw.classes or 1} outputs"
            raise InputError(f"The model must take {wanted}: {error}") from error
        self._mean, self._spread = float(y.mean()), float(y.std()) or 1.0

    def fresh(self, seed: int) -> nn.Module:
        with seeded(seed):
            return instance(self._model).cpu().float()

    def trained(self, parties: Mapping[str, Rows], seed: int) -> nn.Module:
        """Ten epochs of Adam on the parties' pooled rows, at a rate that falls to zero."""
        net = self.fresh(seed)
        if not any(len(y) for _, y in parties.values()):
            return net.eval()
        rows = pooled(parties)
        X, y = torch.from_numpy(rows[0]), self.targets(rows[1])
        steps = min(MAX_STEPS_PER_EPOCH, -(-len(y) // BATCH_ROWS))
        optimiser = torch.optim.Adam(net.parameters(), lr=LEARNING_RATE, fused=True)
        with seeded(seed):
            batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(y)).tensor_split(steps)]
            for done, batch in enumerate(batches):
                optimiser.param_groups[0]["lr"] = LEARNING_RATE * (1 - done / len(batches))
                net.zero_grad()
                self.objective(net(X[batch]), y[batch]).backward()
                optimiser.step()
        return net.eval()

    def targets(self, y: NDArray[Any]) -> Tensor:
        """(rows, outputs): one-hot classes, or standardised values."""
        values = np.eye(self._classes)[y] if self._classes else (y[:, None] - self._mean) / self._spread
        return torch.from_numpy(values).float()

    def objective(self, output: Tensor, targets: Tensor) -> Tensor:
        if self._classes:
            return nn.functional.cross_entropy(output, targets)
        return nn.functional.mse_loss(output.view_as(targets), targets)

    def losses(self, net: nn.Module, rows: Rows) -> Tensor:
        """Each row's squared error, (rows,). For classes it is that of the probabilities."""
        return (self._predictions(net, rows[0]) - self.targets(rows[1])).square().sum(1)

    def labels(self, net: nn.Module, X: NDArray[np.float32]) -> NDArray[Any]:
        predictions = self._predictions(net, X).double().numpy()
        return np.asarray(predictions.argmax(1) if self._classes else predictions[:, 0] * self._spread + self._mean)

    def _predictions(self, net: nn.Module, X: NDArray[np.float32]) -> Tensor:
        with torch.no_grad():
            output: Tensor = net(torch.from_numpy(X)).reshape(len(X), -1)
        return output.softmax(1) if self._classes else output
