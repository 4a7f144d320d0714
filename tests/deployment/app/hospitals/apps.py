"""Nodes and the server mark their progress with files in `folder`, and wait there while a test holds them."""

import json
import os
import resource
import time
from functools import partial
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
from flwr.serverapp.strategy import FedAvg, Result

import drdv_fl
from drdv_fl.flower.messages import read_reply, reply_with
from drdv_fl.methods.gradients.summary import Summary
from drdv_fl.replies.envelope import max_bytes
from drdv_fl.tables.models import network
from hospitals.recording import Recording


def reach(context, point):
    folder = Path(context.run_config["folder"])
    (folder / f"at-{point}").write_text(str(os.getpid()))
    while (folder / f"hold-{point}").exists():
        time.sleep(0.2)


def load(context):
    number = context.node_config["partition-id"]
    reach(context, f"load-{number}")
    if context.node_config.get("fault") == "raises":
        raise KeyError("patient 4711")
    generator = np.random.default_rng(number)
    X = generator.normal(size=(100 + 50 * (number % 4), 10))
    return X, X[:, 0] + generator.normal(size=len(X)) > 0


class Client(ClientApp):
    """An honest node, unless its node config names a fault."""

    def __call__(self, message, context):
        fault = context.node_config.get("fault")
        if fault == "replay":
            message.content["drdv"]["period"] = "2026"
        model = partial(network, 10, 3 if fault == "model" else 2)
        reply = drdv_fl.contribute(ClientApp(), model=model, data=load, rehearsal=True)(message, context)
        if fault in CHANGES:
            reply = reply_with(CHANGES[fault](read_reply(reply)), message)
        return reply


CHANGES = {
    "altered": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "oversized": lambda data: data + bytes(max_bytes(Summary)),
}
client = Client()
server = ServerApp()


@server.main()
def main(grid, context):
    class Training(FedAvg):
        def start(self, *args, **kwargs):
            reach(context, "training")
            return Result()

    config = context.run_config
    folder = Path(config["folder"])
    strategy = drdv_fl.DRDVStrategy(
        Training(),
        rewards=drdv_fl.RewardPolicy(1000, "EUR"),
        roster=config["roster"] or None,
        rehearsal=not config["roster"],
        period="2027",
        connect_timeout=300,
        ledger=folder / "ledger",
        out=folder / config["out"],
    )
    idle = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    grid = Recording(grid, folder / config["wire"]) if config["wire"] else grid
    strategy.start(grid, ArrayRecord(), timeout=config["timeout"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    (folder / "memory.json").write_text(json.dumps({"idle": idle, "peak": peak}))
