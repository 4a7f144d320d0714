"""The CUDA path against the CPU in float64. Needs a card, but not Flower."""

import copy
import warnings

import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import nn

import drdv_fl
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.sketch import Features
from tests import brute_force, cases, positions
from tests.features.models import MODELS, example

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card")


@pytest.fixture(autouse=True)
def tf32():
    """As many training scripts set it. The results must not change, and nor must the setting."""
    torch.set_float32_matmul_precision("high")
    yield
    assert torch.get_float32_matmul_precision() == "high" and torch.backends.cudnn.allow_tf32
    torch.set_float32_matmul_precision("highest")


def convolutional():
    return nn.Sequential(nn.Unflatten(1, (1, 5)), nn.Conv1d(1, 30, 3), nn.Tanh(), nn.Flatten(), nn.Linear(90, 3))


@pytest.mark.parametrize("name", MODELS)
def test_features_in_single_precision_equal_autograd(name):
    model, X = example(name, 0, 9)
    found = Features(copy.deepcopy(model).float(), 0, Inputs.of(X), 16, b"key", torch.device("cuda"))(Inputs.of(X))
    expected = brute_force.sketch(model, X, 16, b"key")
    assert found.is_cuda and (found.cpu() - expected).norm() < 2e-5 * expected.norm()


@pytest.mark.parametrize("model", [cases.net, convolutional])
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("coalitions", [512, 16])
def test_shares_agree(model, task, coalitions):
    parties, settings = (
        cases.parties((40, 60, 90, 120, 200, 300), task=task),
        {"features": 128, "coalitions": coalitions},
    )
    cpu, cuda = (drdv_fl.value_parties(model, parties, device=device, **settings) for device in ("cpu", "cuda"))
    assert cuda.status == cpu.status and cuda.shares == pytest.approx(cpu.shares, abs=1e-4)


@pytest.mark.parametrize("model", [cases.wide_net, drdv_fl.RBF(4), RandomForestClassifier(20)])
def test_shares_agree_with_repeated_copied_and_spoiled_rows(model):
    parties = cases.noisy_parties((200, 300, 400, 250, 350, 300))
    parties["a"] = *(part.repeat(3, 0) for part in parties["a"]), np.arange(600)  # passed off as different patients
    parties["b"] = tuple(np.concatenate(pair) for pair in zip(parties["b"], parties["c"], strict=True))
    parties["d"] = parties["d"][0], 1 - parties["d"][1]
    cpu, cuda = (drdv_fl.value_parties(model, parties, device=device) for device in ("cpu", "cuda"))
    assert cuda.status == cpu.status and len(set(cpu.status.values())) > 2
    assert cuda.shares == pytest.approx(cpu.shares, abs=1e-4) and cuda.held == pytest.approx(cpu.held, abs=1e-4)


@pytest.mark.parametrize("kind", ["visits", "copies", "survival", "masks", "tokens"])
def test_shares_and_the_outlook_agree_for_every_kind_of_row(kind):
    def rows(count):
        X, y = cases.rows(count, count, "regression")
        if kind in ("masks", "tokens"):
            return (positions.scans if kind == "masks" else positions.texts)(count, count)
        if kind == "survival":
            return X, np.column_stack([np.exp(-y), X[:, 4] > -1])
        return (X, y, np.arange(count) // 2) if kind == "visits" else (X.repeat(2, 0), y.repeat(2))

    model = {"masks": positions.segmenter, "tokens": positions.Language}.get(kind, cases.net)
    parties = {str(count): rows(count) for count in (60, 90, 120)}
    settings = {"features": 64, "task": "survival" if kind == "survival" else None}
    cpu, cuda = (drdv_fl.value_parties(model, parties, device=device, **settings) for device in ("cpu", "cuda"))
    assert cuda.patients == cpu.patients and cuda.shares == pytest.approx(cpu.shares, abs=1e-4)
    assert cuda.next_gain == pytest.approx(cpu.next_gain, rel=0.01, abs=1e-5)


class Tied(nn.Sequential):
    """It makes a tensor on one fixed device, as many a recurrent model does with its first state."""

    def __init__(self, device):
        super().__init__(*cases.net())
        self.place = device

    def forward(self, x):
        return super().forward(x + torch.zeros(cases.INPUTS).to(self.place))


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_a_model_that_runs_on_one_device_only_is_valued(place):
    parties = cases.parties()
    for work in (
        lambda model, device: drdv_fl.value_parties(model, parties, features=32, device=device).shares,
        lambda model, device: drdv_fl.row_deviation(model, *parties["a"], device=device),
        lambda model, device: drdv_fl.row_deviation(model, *parties["a"], features=32, device=device),
    ):
        assert work(lambda: Tied(place), "cuda") == pytest.approx(work(cases.net, "cpu"), rel=1e-3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_the_model_and_the_rows_may_lie_on_the_card(device):
    torch.manual_seed(0)
    net, parties = cases.net64(), cases.parties()

    def results(place):
        model = copy.deepcopy(net).to(place)
        moved = {name: tuple(torch.from_numpy(part).to(place) for part in rows) for name, rows in parties.items()}
        (X, y), bags = moved["a"], [np.arange(20), np.arange(20, 40)]
        found = drdv_fl.row_deviation(model, X, y, device=device)
        assert found.device.type == next(model.parameters()).device.type == place
        return [
            drdv_fl.value_parties(model, moved, features=32, device=device).shares,
            drdv_fl.value_parties(RandomForestClassifier(5), moved, device=device).shares,
            drdv_fl.data_oob(drdv_fl.Bag([model, lambda rows: model(rows).argmax(1)], bags), X, y),
            drdv_fl.row_deviation(model, X, y, groups=y, features=32, device=device),
            drdv_fl.drge_weights(found, 1).tolist(),
        ]

    assert drdv_fl.weights_hash(copy.deepcopy(net).cuda()) == drdv_fl.weights_hash(net)
    assert results("cuda") == [pytest.approx(expected, rel=1e-5) for expected in results("cpu")]


def test_a_card_with_little_room_gives_the_same_shares(monkeypatch):
    summaries = {name: cases.summary(rows) for name, rows in cases.parties().items()}
    roomy = cases.score(summaries, device="cuda")
    for module in ("numerics.arrays", "methods.gradients.server.measuring"):
        monkeypatch.setattr(f"drdv_fl.{module}.free_bytes", lambda _: 10**4)
    assert cases.score(summaries, device="cuda").shares == pytest.approx(roomy.shares)


def waits(work, *arguments, **settings):
    """How many times `work` waits for the card."""
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            work(*arguments, **settings)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return len(caught)


def test_only_its_upload_waits_for_the_card_once_for_each_party():
    def scoring(count):
        parties = cases.noisy_parties([150] * count)
        summaries = {name: cases.summary(rows, cases.wide_net, features=256) for name, rows in parties.items()}
        return waits(cases.score, summaries, device="cuda")

    assert scoring(24) - scoring(12) <= 12


@pytest.mark.parametrize(
    "work",
    [
        lambda rows: cases.summary(rows, device="cuda"),
        lambda rows: drdv_fl.row_deviation(cases.net, *rows, features=32, device="cuda"),
    ],
)
def test_a_further_batch_of_rows_does_not_wait_for_the_card(work, monkeypatch):
    monkeypatch.setattr("drdv_fl.methods.gradients.party.joining.MAX_BYTES", 0)
    few, many = (waits(work, cases.rows(count)) for count in (2048, 10_240))
    assert 0 < many <= few


def test_the_functions_on_rows_agree():
    X, y = (part.repeat(2, 0) for part in cases.rows(40, task="regression"))
    y, groups = y + np.arange(80) % 2, np.arange(80) // 7
    K = drdv_fl.RBF(2)(X, device="cpu")
    for work in (
        lambda device: drdv_fl.model_deviation(drdv_fl.ntk(cases.net64, X, device=device), y, 0.1, device=device),
        lambda device: drdv_fl.model_deviation(K, y, 0, groups=groups, device=device),
        lambda device: drdv_fl.row_deviation(cases.net64, X, y, features=32, device=device),
        lambda device: drdv_fl.row_deviation(drdv_fl.ReluNTK(), X, y, device=device),
        lambda device: drdv_fl.deviation_semivalues(K, y, 0.1, samples=2, device=device),
        lambda device: drdv_fl.uniqueness(K, groups, device=device).dissimilarity,
        lambda device: drdv_fl.select_rows(K, y, 0.1, 9, device=device),
        lambda device: drdv_fl.select_rows(K, y, None, 9, device=device),
    ):
        assert work("cuda") == pytest.approx(work("cpu"), rel=1e-5)
