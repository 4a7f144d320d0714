"""The ordinary ClientApp that simulated hospitals train with."""

from collections.abc import Callable
from typing import Any, cast

import torch
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from numpy.typing import NDArray
from torch import Tensor, nn

BATCH_ROWS = 32
STEPS_PER_ROUND = 50
LEARNING_RATE = 0.05


def training_app(model: Callable[[], nn.Module], load: Callable[[Context], tuple[NDArray[Any], ...]]) -> ClientApp:
    """Each round is one pass of SGD over the node's rows, in at most `STEPS_PER_ROUND` steps."""
    app = ClientApp()

    @app.train()
    def train(message: Message, context: Context) -> Message:
        X, y = map(torch.from_numpy, load(context))
        net = model()
        net.load_state_dict(message.content.array_records["arrays"].to_torch_state_dict())
        total = 0.0
        for batch in torch.randperm(len(y)).split(max(BATCH_ROWS, -(-len(y) // STEPS_PER_ROUND))) if len(y) else ():
            output = net(X[batch])
            if y.is_floating_point():
                loss = nn.functional.mse_loss(output[:, 0], y[batch].float())
            else:
                loss = nn.functional.cross_entropy(output, y[batch])
            net.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(net.parameters(), 5.0)
            for weight in net.parameters():  # torch.optim takes longer to import than this does to train
                weight.data.sub_(cast(Tensor, weight.grad), alpha=LEARNING_RATE)
            total += loss.item() * len(batch)
        metrics = MetricRecord({"num-examples": len(y), "loss": total / max(1, len(y))})
        return Message(RecordDict({"arrays": ArrayRecord(net.state_dict()), "metrics": metrics}), reply_to=message)

    return app
