"""Plain Flower apps, which know nothing of the plugin. Each server writes its model to the run config's `model`."""

from pathlib import Path

import numpy as np
import xgboost
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerAppComponents, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.serverapp import ServerApp, strategy
from sklearn.linear_model import LogisticRegression

NODES = 3
ROUNDS = 2
PARAMETERS = {"objective": "binary:logistic", "max_depth": 2, "eta": 0.2, "nthread": 1}


def rows(context):
    number = context.node_config["partition-id"]
    generator = np.random.default_rng(number)
    X = generator.normal(size=(200 + 100 * number, 4)).astype("f4")
    return X, (X[:, 0] - X[:, 1] + generator.normal(size=len(X)) > 0) * 1


def matrices(context):
    X, y = rows(context)
    return xgboost.DMatrix(X, y), xgboost.DMatrix(X[:9], y[:9]), len(y), 9


def linear_model(context):
    return LogisticRegression(max_iter=50 + context.node_config["partition-id"])


class Linear(NumPyClient):
    def __init__(self, context):
        self._context = context

    def fit(self, parameters, config):
        X, y = rows(self._context)
        return [(parameters[0] + linear_model(self._context).fit(X, y).coef_) / 2], len(y), {}


def linear_client(secure=False):
    return ClientApp(client_fn=lambda context: Linear(context).to_client(), mods=[secaggplus_mod] * secure)


def averaging(context):
    def save(server_round, parameters, config):
        Path(context.run_config["model"]).write_bytes(parameters[0].astype(float).tobytes())

    start = ndarrays_to_parameters([np.zeros((1, 4))])
    nodes = {"min_fit_clients": NODES, "min_available_clients": NODES}
    return FedAvg(fraction_evaluate=0, initial_parameters=start, evaluate_fn=save, **nodes)


def server_of_components():
    config = ServerConfig(ROUNDS)
    return ServerApp(server_fn=lambda context: ServerAppComponents(strategy=averaging(context), config=config))


def secure_server():
    app = ServerApp()

    @app.main()
    def main(grid, context):
        workflow = DefaultWorkflow(fit_workflow=SecAggPlusWorkflow(num_shares=NODES, reconstruction_threshold=2))
        workflow(grid, LegacyContext(context, ServerConfig(ROUNDS), averaging(context)))

    return app


def boosting_client(only_new_trees):
    app = ClientApp()

    @app.train()
    def train(message, context):
        matrix, _, count, _ = matrices(context)
        sent = message.content["arrays"]["0"].numpy().tobytes()
        booster = xgboost.train(PARAMETERS, matrix, 1, xgb_model=bytearray(sent) if sent else None)
        booster = booster[booster.num_boosted_rounds() - 1 :] if only_new_trees else booster
        arrays = ArrayRecord([np.frombuffer(booster.save_raw("json"), np.uint8)])
        return Message(
            RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": count})}), reply_to=message
        )

    return app


def boosting_server(name):
    app = ServerApp()

    @app.main()
    def main(grid, context):
        chosen = getattr(strategy, name)(fraction_evaluate=0, min_available_nodes=NODES)
        result = chosen.start(grid, ArrayRecord([np.empty(0, np.uint8)]), num_rounds=NODES)
        booster = xgboost.Booster(model_file=bytearray(result.arrays["0"].numpy().tobytes()))
        Path(context.run_config["model"]).write_bytes(booster.inplace_predict(np.eye(4)).astype(float).tobytes())

    return app
