import copy
import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import prune

from drdv_fl import InputError, ntk, value_parties
from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.sketch import Features, Sketch
from drdv_fl.features.terms import Dense
from tests import brute_force, cases
from tests.features.models import FALLS_BACK, MODELS, Custom, example

CPU = torch.device("cpu")


def features(model, X, size=32):
    return Features(model, 0, Inputs.of(X), size, b"key", CPU)(Inputs.of(X))


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=6)
@given(seed=st.integers(0, 999), count=st.integers(1, 9), size=st.sampled_from([2, 16, 67]))
def test_the_kernel_and_the_features_equal_autograd_one_row_at_a_time(name, seed, count, size):
    model, X = example(name, seed, count)
    torch.testing.assert_close(ntk(model, X), brute_force.ntk(model, X), rtol=1e-9, atol=1e-12)
    torch.testing.assert_close(features(model, X, size), brute_force.sketch(model, X, size, b"key"))


@pytest.mark.parametrize("name", sorted(MODELS.keys() - FALLS_BACK))
def test_common_layers_take_the_fast_route_in_single_precision(name, monkeypatch):
    model, X = example(name, 0, 5)
    monkeypatch.setattr(RowGradients, "_general", None)
    torch.testing.assert_close(
        features(copy.deepcopy(model).float(), X), features(model, X).float(), rtol=1e-3, atol=1e-4
    )


@pytest.mark.parametrize("name", ["conv2d", "attention", "mixes rows", "sorts rows", "routes rows"])
@pytest.mark.parametrize("budget", [1, 30_000])
def test_chunks_change_nothing(name, budget, monkeypatch):
    model, X = example(name, 0, 23)
    monkeypatch.setattr("drdv_fl.features.gradients.MAX_CHUNK_BYTES", budget)
    monkeypatch.setattr("drdv_fl.features.sketch.PIECE_BYTES", budget)
    assert len(RowGradients(model, 0, Inputs.of(X), CPU).map(lambda rows, _: rows, Inputs.of(X))) > 2
    torch.testing.assert_close(ntk(model, X), brute_force.ntk(model, X))
    torch.testing.assert_close(features(model, X, 2), brute_force.sketch(model, X, 2, b"key"))


def test_the_sketch_is_unbiased():
    model, X = example("mlp", 0, 6)
    found = {name: [Dense(x)] for name, x in brute_force.gradients(model, X).items()}
    exact = ntk(model, X)
    samples = [Sketch(dict(model.named_parameters()), 64, bytes([key]))(6, found) for key in range(250)]
    assert (sum(phi @ phi.T for phi in samples) / len(samples) - exact).norm() < 0.03 * exact.norm()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_widened(dtype):
    model, X = example("norm", 0, 5)
    model = model.to(dtype)
    X = X.to(dtype)
    with torch.autocast("cpu"):
        kernel = ntk(model, X)
    torch.testing.assert_close(kernel, brute_force.ntk(model.double(), X.double()), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", ["conv2d", "grouped", "attention"])
def test_the_callers_autocast_changes_nothing(name):
    model, X = example(name, 0, 5)
    model = model.float()
    rows = Inputs.of(X)
    for work in (lambda: ntk(model, X), lambda: Features(model, 0, rows, 16, b"key", CPU)(rows)):
        plain = work()
        with torch.autocast("cpu"):
            assert torch.equal(work(), plain)


def test_the_callers_precision_for_convolutions_changes_nothing():
    backend = torch.backends.mkldnn.conv
    seen = set()
    model = nn.Conv2d(2, 3, 3)
    model.register_forward_hook(lambda *_: seen.add(backend.fp32_precision))
    before = backend.fp32_precision
    backend.fp32_precision = "bf16"
    try:
        features(model, torch.ones(5, 2, 4, 4))
        assert seen == {"ieee"} and backend.fp32_precision == "bf16"
    finally:
        backend.fp32_precision = before


def test_a_lack_of_memory_is_not_blamed_on_the_model():
    def exhausted(*_):
        raise torch.OutOfMemoryError

    model = nn.Linear(2, 1)
    model.register_forward_hook(exhausted)
    with pytest.raises(torch.OutOfMemoryError):
        ntk(model, torch.ones(3, 2))


class Two(nn.Bilinear):
    def forward(self, left, right):
        return super().forward(left, right.tanh())


@pytest.mark.parametrize(
    ("run", "give"),
    [
        (None, lambda a, b: (a, b)),
        (None, lambda a, b: {"right": b, "left": a}),
        (lambda m, x: m.two(*x), lambda a, b: (a, b)),
        (lambda m, x: m.two(x["a"], x["b"]), lambda a, b: {"a": a, "b": b}),
    ],
)
def test_several_inputs_arrive_as_the_model_takes_them(run, give):
    two = Two(2, 4, 1).double()
    X = example("mlp", 0, 5)[1]
    expected = brute_force.ntk(Custom(lambda m, x: m.two(x[:, :2], x[:, 2:]), two=two), X)
    torch.testing.assert_close(ntk(Custom(run, two=two) if run else two, give(X[:, :2], X[:, 2:])), expected)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x[:, 0],
        lambda x: x[:, :1],
        lambda x: (x, None),
        lambda x: {"hidden": 2 * x, "logits": x},
        lambda x: SimpleNamespace(risk=x, name="model"),
    ],
)
def test_outputs_may_be_wrapped(wrap):
    model, X = example("mlp", 0, 5)
    torch.testing.assert_close(ntk(Custom(lambda m, x: wrap(m.net(x)), net=model), X), brute_force.ntk(model, X))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "change", [nn.utils.weight_norm, nn.utils.spectral_norm, lambda layer: prune.l1_unstructured(layer, "weight", 0.3)]
)
def test_a_layer_may_hold_the_results_of_its_last_pass(change):
    model, X = example("mlp", 0, 5)
    change(model[0])
    model(X)
    kernel = ntk(model, X)
    with torch.no_grad():
        model.eval()(X)  # lets the slow twin copy it
    torch.testing.assert_close(kernel, brute_force.ntk(model, X))


@pytest.mark.filterwarnings("error::UserWarning", "ignore:.*torch.jit")
def test_a_scripted_model_gives_the_kernel_of_its_source():
    model, X = example("mlp", 0, 5)
    torch.testing.assert_close(ntk(torch.jit.script(model), X), brute_force.ntk(model, X))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_works_where_autograd_is_off(mode):
    model, X = example("conv1d", 0, 5)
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
        (Custom(lambda m, x: {"a": m.a(x), "b": x}, a=cases.net()), np.ones((3, 5)), r"tensors \['a', 'b'\]"),
        (Custom(lambda m, x: 0 * m.a(x), a=cases.net()), np.ones((3, 5)), "zero on every row"),
        (Custom(lambda m, x: m.a(x).detach(), a=cases.net()), np.ones((3, 5)), "zero on every row"),
        (Custom(lambda m, x: (0 * m.a(x)).sqrt(), a=cases.net()), np.ones((3, 5)), "NaN or infinite"),
        (Custom(lambda m, x: m.a(x).igamma(x[:, :1]), a=cases.net()), np.ones((3, 5)), "derivative for .igamma"),
        (nn.Embedding(4, 1), np.arange(5), "fails on rows.*out of range"),
        (Custom(threading.Lock(), a=cases.net()), np.ones((3, 5)), "copying fails"),
        (cases.net, (np.ones((3, 5)), np.ones(2)), "same rows"),
        (cases.net, np.ones((20_001, 5)), "at most 20,000"),
        ("net", np.ones((3, 5)), "must be a torch.nn.Module"),
    ],
)
def test_bad_input_names_its_cause(model, X, message):
    with pytest.raises(InputError, match=message):
        ntk(model, X)


def test_a_lower_precision_for_training_is_not_used_and_stays_set():
    model, X = example("conv2d", 0, 5)
    torch.set_float32_matmul_precision("medium")
    try:
        kernel = ntk(copy.deepcopy(model).float(), X)
        assert torch.get_float32_matmul_precision() == "medium" and torch.backends.cudnn.allow_tf32
    finally:
        torch.set_float32_matmul_precision("highest")
    torch.testing.assert_close(kernel, brute_force.ntk(model, X), rtol=1e-5, atol=1e-5)
