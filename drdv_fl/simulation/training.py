"""The ordinary ClientApp that simulated hospitals train with."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from numpy.typing import NDArray
from torch import nn

from drdv_fl.outcomes.protocols import Training

BATCH_ROWS = 32
STEPS_PER_ROUND = 50
LEARNING_RATE = 0.05
MAX_GRADIENT_NORM = 5.0


def training_app(
    model: Callable[[], nn.Module],
    load: Callable[[Context], tuple[NDArray[np.float32], NDArray[Any]]],
    training: Training,
) -> ClientApp:
    """A ClientApp that answers each round with one epoch of SGD on its node's rows.

    Parameters
    ----------
    model : callable
        Returns a network, into which the server's weights are loaded.
    load : callable
        From a node's Context to its `(X, y)`.
    training : Training
        The targets and the loss of the consortium's outcome.
    """
    app = ClientApp()

    @app.train()
    def train(message: Message, context: Context) -> Message:
        X, y = load(context)
        net = model()
        net.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
        loss = _train_epoch(net, X, y, training)
        metrics = MetricRecord({"num-examples": len(y), "loss": loss})
        content = RecordDict({"arrays": ArrayRecord(net.state_dict()), "metrics": metrics})
        return Message(content, reply_to=message)

    return app


def _train_epoch(net: nn.Module, X: NDArray[np.float32], y: NDArray[Any], training: Training) -> float:
    """Train `net` on each row once, in at most `STEPS_PER_ROUND` steps, and give the mean loss along the way."""
    if not len(y):
        return 0.0
    inputs = torch.from_numpy(X)
    batch_rows = max(BATCH_ROWS, math.ceil(len(y) / STEPS_PER_ROUND))
    optimiser = torch.optim.SGD(net.parameters(), lr=LEARNING_RATE)
    total = 0.0
    for batch in torch.randperm(len(y)).split(batch_rows):
        targets = training.targets(y[batch.numpy()])
        loss = training.loss(net(inputs[batch]), targets)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), MAX_GRADIENT_NORM)
        optimiser.step()
        total += loss.item() * len(batch)
    return total / len(y)
