"""The ordinary ClientApp that simulated hospitals train with."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.outcomes.protocols import Training

MIN_BATCH_ROWS = 32
MAX_BATCH_ROWS = 256
MIN_STEPS = 10  # in a round, so that a small hospital's model is not judged before it has learnt anything
MAX_STEPS = 50
LEARNING_RATE = 0.05
MAX_GRADIENT_NORM = 5.0


def training_app(
    model: Callable[[], nn.Module],
    load: Callable[[Context], tuple[NDArray[np.float32], NDArray[Any]]],
    training: Training,
) -> ClientApp:
    """A ClientApp that answers each round with `train_round` on its node's rows.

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
        loss = train_round(net, X, training.targets(y), training)
        metrics = MetricRecord({"num-examples": len(y), "loss": loss})
        content = RecordDict({"arrays": ArrayRecord(net.state_dict()), "metrics": metrics})
        return Message(content, reply_to=message)

    return app


def train_round(net: nn.Module, X: NDArray[np.float32], targets: Tensor, training: Training) -> float:
    """Train `net` by SGD for about one epoch, within the limits on steps and batches, and give the mean loss."""
    rows = len(targets)
    if not rows:
        return 0.0
    batch_rows = min(rows, MAX_BATCH_ROWS, max(MIN_BATCH_ROWS, math.ceil(rows / MAX_STEPS)))
    steps = min(MAX_STEPS, max(MIN_STEPS, math.ceil(rows / batch_rows)))
    order = torch.cat([torch.randperm(rows) for _ in range(math.ceil(steps * batch_rows / rows))])
    inputs = torch.from_numpy(X)
    weights = list(net.parameters())
    total = 0.0
    for batch in order.split(batch_rows)[:steps]:
        loss = training.loss(net(inputs[batch]), targets[batch])
        gradients = torch.autograd.grad(loss, weights)
        norm = float(nn.utils.get_total_norm(gradients))
        with torch.no_grad():
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.sub_(gradient, alpha=LEARNING_RATE * MAX_GRADIENT_NORM / max(norm, MAX_GRADIENT_NORM))
        total += loss.item()
    return total / steps
