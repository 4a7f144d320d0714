"""The fast route reads private attributes of torch. These tests notice when a release of torch changes one."""

import re
from pathlib import Path

import pytest
import torch
from torch import nn

import drdv_fl
from drdv_fl.features import rules, saved
from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.sketch import Features
from tests import brute_force
from tests.features.models import example

CPU = torch.device("cpu")

# For each rule that a CPU can reach, an example model that needs it.
NEEDS_RULE = {
    "AddmmBackward0": "untransposed",
    "MmBackward0": "untransposed",
    "ConvolutionBackward0": "conv1d",
    "EmbeddingBackward0": "embedding",
    "NativeLayerNormBackward0": "norm",
    "NativeBatchNormBackward0": "norm",
    "NativeGroupNormBackward0": "group norm",
    "MulBackward0": "scaled",
    "AddBackward0": "attention",
    "ExpandBackward0": "attention",
}

# For each saved value, an example model that needs it.
NEEDS_VALUE = {
    "first operand": "scaled",
    "second operand": "scaled",
    "left matrix": "mlp",
    "input": "image norms",
    "transposed": "conv1d",
    "stride": "conv1d",
    "padding": "conv1d",
    "dilation": "conv1d",
    "groups": "conv1d",
    "indices": "attention",
    "padding index": "embedding",
    "mean": "group norm",
    "inverse standard deviation": "group norm",
    "training": "norm",
    "running mean": "norm",
    "running variance": "norm",
    "epsilon": "norm",
}


@pytest.fixture
def general_parameters(monkeypatch):
    """A function that checks a model's features, and returns the names of the parameters on the general route."""
    general = RowGradients._general
    names = set()

    def recording(self, parameters, rows):
        names.update(parameters)
        return general(self, parameters, rows)

    def run(model, X):
        names.clear()
        rows = Inputs.of(X)
        found = Features(model, 0, rows, 32, b"key", CPU)(rows)
        torch.testing.assert_close(found, brute_force.sketch(model, X, 32, b"key"))
        return set(names)

    monkeypatch.setattr(RowGradients, "_general", recording)
    return run


@pytest.mark.parametrize("node", sorted(rules.RULES.keys() - {"CudnnBatchNormBackward0"}))
def test_each_rule_keeps_a_parameter_on_the_fast_route(node, general_parameters, monkeypatch):
    model, X = example(NEEDS_RULE[node], 0, 5)
    assert not general_parameters(model, X)
    monkeypatch.delitem(rules.RULES, node)
    assert general_parameters(model, X)


@pytest.mark.parametrize("value", saved.ATTRIBUTES)
def test_a_value_that_torch_no_longer_saves_costs_only_the_fast_route(value, general_parameters, monkeypatch):
    model, X = example(NEEDS_VALUE[value], 0, 5)
    assert not general_parameters(model, X)
    monkeypatch.setitem(saved.ATTRIBUTES, value, ("_saved_under_another_name",))
    assert general_parameters(model, X)


def test_only_the_parameter_that_needs_a_missing_value_leaves_the_fast_route(general_parameters, monkeypatch):
    monkeypatch.setitem(saved.ATTRIBUTES, "mean", ("_saved_under_another_name",))
    assert general_parameters(*example("group norm", 0, 5)) == {"3.weight"}


@pytest.mark.parametrize("extent", [(), (5,), (3, 4), (2, 3, 2)])
def test_group_norm_takes_the_fast_route_with_any_axes_and_epsilon(extent, general_parameters):
    torch.manual_seed(0)
    model = nn.Sequential(nn.GroupNorm(2, 6, eps=0.3), nn.Flatten(), nn.Linear(6 * torch.Size(extent).numel(), 1))
    assert not general_parameters(model.double(), torch.randn(5, 6, *extent, dtype=torch.float64))


def test_one_module_names_the_private_attributes():
    sources = Path(drdv_fl.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"\b_saved_", path.read_text())] == ["saved.py"]
