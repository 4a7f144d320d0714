import numpy as np
import pytest
import torch
from flwr.app import ArrayRecord, Message, RecordDict
from flwr.client import NumPyClient
from flwr.clientapp import ClientApp
from flwr.clientapp.mod import adaptiveclipping_mod, fixedclipping_mod
from flwr.server import strategy as legacy
from flwr.serverapp import strategy as builtin
from flwr.serverapp.strategy import FedAvg, Result

from drdv_fl import InProcessGrid, allocate, value_parties
from tests import cases
from tests.flower.federation import NODES, PARTIES, POLICY, name_of, plain_app, run, strategy, wrapped

EXPECTED = allocate(value_parties(cases.net, PARTIES, features=cases.FEATURES), POLICY).amounts


class OwnStart(FedAvg):
    def start(self, grid, initial_arrays, num_rounds):
        return super().start(grid, initial_arrays, num_rounds + 1)


PLAIN = [
    "FedAvgM",
    "FedAdam",
    "FedAdagrad",
    "FedYogi",
    "FedProx",
    "FedMedian",
    "FedTrimmedAvg",
    "Krum",
    "MultiKrum",
    "Bulyan",
]
STRATEGIES = {name: (getattr(builtin, name), ()) for name in PLAIN} | {
    "FedAvg": (lambda: FedAvg(fraction_train=0.5), ()),
    "QFedAvg": (lambda: builtin.QFedAvg(0.1), ()),
    "OwnStart": (OwnStart, ()),
    **{
        name: (lambda name=name, rest=rest: getattr(builtin, name)(FedAvg(), 0.01, *rest), mods)
        for name, rest, mods in [
            ("DifferentialPrivacyServerSideFixedClipping", (1.0, 4), ()),
            ("DifferentialPrivacyServerSideAdaptiveClipping", (4,), ()),
            ("DifferentialPrivacyClientSideFixedClipping", (1.0, 4), [fixedclipping_mod]),
            ("DifferentialPrivacyClientSideAdaptiveClipping", (4,), [adaptiveclipping_mod]),
        ]
    },
}


def test_every_built_in_strategy_for_networks_is_tried():
    assert set(builtin.__all__) - set(STRATEGIES) == {"FedXgbBagging", "FedXgbCyclic", "Result", "Strategy"}


@pytest.mark.parametrize("name", STRATEGIES)
def test_training_gives_the_same_weights_as_without_the_plugin(name):
    inner, mods = STRATEGIES[name]
    np.random.seed(0)
    alone = run(inner(), InProcessGrid(plain_app(mods=mods), NODES))
    np.random.seed(0)
    valued = run(strategy(inner()), InProcessGrid(wrapped(plain_app(mods=mods)), NODES))
    assert isinstance(valued, Result) and valued.evaluate_metrics_clientapp == alone.evaluate_metrics_clientapp
    assert len(alone.arrays) == 4 and valued.allocation.amounts == EXPECTED
    torch.testing.assert_close(valued.arrays.to_torch_state_dict(), alone.arrays.to_torch_state_dict(), rtol=0, atol=0)


class Halving(NumPyClient):
    def __init__(self, context):
        self.name = name_of(context)

    def fit(self, parameters, config):
        if self.name == "d":
            raise RuntimeError
        return [array / 2 for array in parameters], 10, {}

    def evaluate(self, parameters, config):
        return 0.25, 10, {}


@pytest.mark.parametrize("inner", [legacy.FedAvg, legacy.FedMedian, lambda: legacy.FedProx(proximal_mu=0.1)])
def test_an_older_strategy_with_a_numpy_client_trains_and_pays_the_same(inner):
    app = wrapped(ClientApp(client_fn=lambda context: Halving(context).to_client()))
    weights = cases.net().state_dict()
    result = strategy(inner()).start(InProcessGrid(app, NODES), ArrayRecord(weights), num_rounds=2)
    torch.testing.assert_close(dict(result.arrays.to_torch_state_dict()), {name: x / 4 for name, x in weights.items()})
    assert result.allocation.dues == EXPECTED and result.evaluate_metrics_clientapp[2]["loss"] == 0.25
    assert result.allocation.valuation.status == dict.fromkeys("abc", "ok") | {"d": "never-trained"}


def test_an_older_strategy_is_valued_during_training_too():
    app = wrapped(ClientApp(client_fn=lambda context: Halving(context).to_client()), trained_weights=True)
    assert list(run(strategy(legacy.FedAvg(), every=2), InProcessGrid(app, NODES)).allocation.checkpoints) == [2]


def test_many_replies_are_fetched_a_few_at_a_time():
    class Counting(InProcessGrid):
        most = 0

        def pull_messages(self, *args, **kwargs):
            replies = super().pull_messages(*args, **kwargs)
            self.most = max(self.most, sum("query" in reply.metadata.message_type for reply in replies))
            return replies

    parties = cases.parties([70] * 20)
    app = wrapped(ClientApp(), data=lambda c: parties[name_of(c)])
    grid = Counting(app, {name: {} for name in parties})
    values = run(strategy(), grid).allocation.valuation.drge_gain
    expected = value_parties(cases.net, parties, features=cases.FEATURES).drge_gain
    assert grid.most == 8 and values == pytest.approx(expected)


def test_a_reply_on_the_in_process_grid_names_the_message_that_it_answers():
    grid = InProcessGrid(plain_app(), NODES)
    ids = grid.push_messages([Message(RecordDict(), node, "evaluate") for node in grid.get_node_ids()])
    assert [reply.metadata.reply_to_message_id for reply in grid.pull_messages(ids)] == ids
