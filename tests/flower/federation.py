"""An app shaped like Flower's PyTorch quickstart, and ways to run it."""

import random

import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg
from torch.utils.data import DataLoader, StackDataset

from drdv_fl import DRDVStrategy, InProcessGrid, RewardPolicy, contribute
from tests import cases

PARTIES = cases.parties((60, 90, 120, 75))
POLICY = RewardPolicy("500000", "EUR")
NODES = {name: {} for name in PARTIES}


def name_of(context):
    return context.node_config["drdv-name"]


def loaders(context):
    X, y = PARTIES[name_of(context)]
    rows = StackDataset(img=torch.tensor(X).float(), label=torch.tensor(y))
    return DataLoader(rows, batch_size=16, shuffle=True, drop_last=True), DataLoader(rows, batch_size=16)


def plain_app(load=loaders, mods=()):
    app = ClientApp()

    @app.train(mods=list(mods))
    def train(message, context):
        model, (loader, _) = cases.net(), load(context)
        model.load_state_dict(message.content["arrays"].to_torch_state_dict())
        for batch in loader:
            model.zero_grad()
            torch.nn.functional.cross_entropy(model(batch["img"]), batch["label"]).backward()
            for weight in model.parameters():
                weight.data -= 0.1 * weight.grad
        metrics = MetricRecord({"num-examples": len(loader.dataset), "train_loss": 0.7})
        return Message(RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": metrics}), reply_to=message)

    @app.evaluate()
    def evaluate(message, context):
        return Message(RecordDict({"metrics": MetricRecord({"num-examples": 1, "loss": 0.5})}), reply_to=message)

    return app


def wrapped(app=None, **settings):
    defaults = {"model": cases.net, "data": loaders, "features": cases.FEATURES, "rehearsal": True}
    return contribute(app or plain_app(), inputs="img", target="label", **defaults | settings)


def strategy(inner=None, **settings):
    return DRDVStrategy(inner or FedAvg(), rewards=POLICY, rehearsal="roster" not in settings, **settings)


def run(chosen, grid, **settings):
    random.seed(0)
    torch.manual_seed(0)
    return chosen.start(grid=grid, initial_arrays=ArrayRecord(cases.net().state_dict()), num_rounds=2, **settings)


class Wire(InProcessGrid):
    """Records every message. `alter(name, reply)` may change the reply to a summary request, or drop it with None."""

    def __init__(self, app, nodes=NODES, alter=lambda name, reply: reply):
        super().__init__(app, nodes)
        self.alter, self.sent, self.received = alter, [], []

    def push_messages(self, messages):
        messages = list(messages)
        self.sent += messages
        return super().push_messages(messages)

    def pull_messages(self, *args, **kwargs):
        return self.passed_on(super().pull_messages(*args, **kwargs))

    def send_and_receive(self, messages, *, timeout=None):
        return self.passed_on(super().send_and_receive(messages, timeout=timeout))

    def passed_on(self, replies):
        names = {node.node_id: node.name for node in self.get_nodes()}
        replies = [
            self.alter(names[reply.metadata.src_node_id], reply) if "query" in reply.metadata.message_type else reply
            for reply in replies
        ]
        replies = [reply for reply in replies if reply is not None]
        self.received += replies
        return replies

    def types(self):
        return [message.metadata.message_type for message in self.sent]
