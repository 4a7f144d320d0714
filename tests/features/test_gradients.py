import copy
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from drdv_fl import InputError, ntk, value_parties
from drdv_fl.features.factored import Outer
from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.sketch import Sketch
from tests import brute_force, cases

CPU = torch.device("cpu")


class Custom(nn.Module):
    def __init__(self, run, **layers):
        super().__init__()
        self.run, self.layers = run, nn.ModuleDict(layers)

    def forward(self, x):
        return self.run(self.layers, x)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def tied():
    model = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 6))
    model[2].weight = model[0].weight
    return model


def frozen():
    model = nn.Sequential(nn.Linear(6, 6), nn.Tanh(), nn.Linear(6, 2))
    model[0].weight.requires_grad_(False)
    return model


MODELS = {
    "mlp": lambda: nn.Sequential(nn.Linear(6, 40), nn.ReLU(), nn.Linear(40, 30), nn.ReLU(), nn.Linear(30, 3)),
    "in-place": lambda: nn.Sequential(nn.SiLU(True), nn.Linear(6, 9, bias=False), nn.ReLU(True), nn.Linear(9, 1)),
    "norm": lambda: nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.LayerNorm(8), nn.Linear(8, 2)),
    "conv": lambda: nn.Sequential(nn.Unflatten(1, (1, 6)), nn.Conv1d(1, 3, 3), nn.Flatten(), nn.Linear(12, 2)),
    "sequence": lambda: nn.Sequential(nn.Unflatten(1, (2, 3)), nn.Linear(3, 4), nn.Flatten(), nn.Linear(8, 2)),
    "subclass": lambda: nn.Sequential(Doubled(6, 4), nn.Tanh(), nn.Linear(4, 2)),
    "reused": lambda: Custom(lambda m, x: m.a(m.a(x).tanh()), a=nn.Linear(6, 6)),
    "unused": lambda: Custom(lambda m, x: m.a(x).squeeze(), a=nn.Linear(6, 1), b=nn.Linear(2, 2)),
    "mixes rows": lambda: Custom(lambda m, x: m.b(m.a(x) + m.a(x).mean(0)), a=nn.Linear(6, 3), b=nn.Linear(3, 1)),
    "gru": lambda: Custom(
        lambda m, x: m.b(m.a(x.view(-1, 3, 2))[1][0]), a=nn.GRU(2, 4, 1, True, True), b=nn.Linear(4, 2)
    ),
    "tied": tied,
    "frozen": frozen,
}


def example(name, seed, count):
    torch.manual_seed(seed)
    return MODELS[name]().double(), torch.randn(count, 6, dtype=torch.float64)


@pytest.mark.parametrize("name", MODELS)
@given(seed=st.integers(0, 999), count=st.integers(2, 9))
def test_ntk_equals_autograd_one_row_at_a_time(name, seed, count):
    model, X = example(name, seed, count)
    torch.testing.assert_close(ntk(model, X), brute_force.ntk(model, X), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
@given(seed=st.integers(0, 999), size=st.integers(16, 70))
def test_features_equal_the_sketch_of_formed_gradients(name, seed, size):
    model, X = example(name, seed, 7)
    gradients = RowGradients(model, 0, X, CPU)
    sketch = Sketch(gradients.parameters, size, b"key")
    torch.testing.assert_close(sketch(next(gradients(X))), sketch(brute_force.gradients(model, X)))


def test_linear_layers_take_the_factored_route_in_float32():
    X = torch.randn(9, 6)
    found = next(RowGradients(MODELS["mlp"], 0, X, CPU)(X))
    assert all(isinstance(found[f"{layer}.weight"], Outer) for layer in (0, 2, 4))


def test_chunks_change_nothing(monkeypatch):
    model, X = example("conv", 0, 11)
    monkeypatch.setattr("drdv_fl.features.gradients.CHUNK_VALUES", 400)
    assert len(list(RowGradients(model, 0, X, CPU)(X))) > 2
    torch.testing.assert_close(ntk(model, X), brute_force.ntk(model, X))


def test_the_sketch_is_unbiased():
    model, X = example("mlp", 0, 6)
    gradients = RowGradients(model, 0, X, CPU)
    chunk, exact = next(gradients(X)), ntk(model, X)
    samples = [Sketch(gradients.parameters, 64, bytes([key]))(chunk) for key in range(250)]
    assert (sum(phi @ phi.T for phi in samples) / len(samples) - exact).norm() < 0.03 * exact.norm()


def test_embeddings_keep_their_integer_inputs():
    model = nn.Sequential(nn.Embedding(7, 3), nn.Flatten(), nn.Linear(6, 1)).double()
    X = torch.tensor([[0, 1], [2, 2], [6, 1]])
    torch.testing.assert_close(ntk(model, X), brute_force.ntk(model, X))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_works_where_autograd_is_off(mode):
    model, X = example("conv", 0, 5)
    with mode():
        kernel = ntk(model, X.numpy())
    assert isinstance(kernel, np.ndarray)
    np.testing.assert_allclose(kernel, brute_force.ntk(model, X))


def test_the_model_and_the_random_state_are_left_as_found():
    model = nn.Sequential(nn.Linear(cases.INPUTS, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 3))
    model[2].eval()
    model[0].weight.grad = torch.ones(8, cases.INPUTS)
    before = copy.deepcopy(model.state_dict())
    states = torch.get_rng_state(), np.random.get_state()[1].copy(), random.getstate()

    ntk(model, cases.rows(9)[0])
    value_parties(model, cases.parties(), features=cases.FEATURES)
    value_parties(cases.net, cases.parties(), features=cases.FEATURES)

    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert [layer.training for layer in model] == [True, True, False, True]
    assert (model[0].weight.grad == 1).all() and model[3].weight.grad is None
    assert not any(layer._forward_hooks for layer in model)
    assert torch.get_rng_state().equal(states[0])
    assert (np.random.get_state()[1] == states[1]).all() and random.getstate() == states[2]


@pytest.mark.parametrize(
    ("model", "X", "message"),
    [
        (cases.net, np.ones((3, 4)), r"rows of shape \(4,\)"),
        (cases.net, np.full((3, 5), np.nan), "NaN"),
        (cases.net, np.ones((0, 5)), "at least one row"),
        (cases.net, [["a"] * 5], "array of numbers"),
        (nn.ReLU(), np.ones((3, 5)), "no trainable parameter"),
        ("net", np.ones((3, 5)), "must be a torch.nn.Module"),
    ],
)
def test_bad_input_names_its_cause(model, X, message):
    with pytest.raises(InputError, match=message):
        ntk(model, X)
