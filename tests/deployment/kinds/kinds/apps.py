"""Each kind of app with its one changed line a side. The run config names the `kind`."""

from functools import partial

import numpy as np
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

import drdv_fl
from kinds import training

LINEAR = {"model": training.linear_model, "data": training.rows}
MAPPED = {"model": drdv_fl.FeatureMap(np.tanh), "data": training.rows}
BOOSTED = {"model": training.PARAMETERS, "data": training.matrices}
# The plain client, the plain server, the arguments of `contribute`, and the method.
KINDS = {
    "server_fn": (training.linear_client, training.server_of_components, LINEAR, "deviation"),
    "FeatureMap": (training.linear_client, training.server_of_components, MAPPED, "deviation"),
    "SecAgg+": (partial(training.linear_client, True), training.secure_server, LINEAR, "deviation"),
    **{
        name: (partial(training.boosting_client, bagging), partial(training.boosting_server, name), BOOSTED, "data-oob")
        for name, bagging in (("FedXgbBagging", True), ("FedXgbCyclic", False))
    },
}


class Client(ClientApp):
    def __call__(self, message, context):
        plain, _, arguments, _ = KINDS[context.run_config["kind"]]
        return drdv_fl.contribute(plain(), features=32, **arguments)(message, context)


class Server(ServerApp):
    def __call__(self, grid, context):
        config = context.run_config
        _, plain, _, method = KINDS[config["kind"]]
        drdv_fl.reward(plain(), office=config["office"], period=config["kind"], method=method)(grid, context)


client = Client()
server = Server()
