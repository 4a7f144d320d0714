"""Models and data that are not a plain torch network on equal rows, and torch's own global state."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from sklearn import linear_model, svm
from torch import backends, nn
from torch.utils.data import DataLoader, StackDataset

from drdv_fl import RBF, ConsortiumError, FeatureMap, InputError, LinearKernel, ntk, value_parties
from drdv_fl.features.drawing import drawn_network
from drdv_fl.features.inputs import Inputs
from drdv_fl.numerics.arrays import HOST
from tests import cases

X, Y = cases.rows(60)


@pytest.mark.parametrize(
    ("model", "task"),
    [
        (linear_model.LogisticRegression(), "classification"),
        (linear_model.SGDClassifier, "classification"),
        (lambda: svm.LinearSVC(), "classification"),
        (linear_model.Ridge(), "regression"),
    ],
)
def test_a_linear_model_is_valued_by_its_inputs(model, task):
    expected = value_parties(LinearKernel(), cases.parties(), task=task, features=32).drge_gain
    assert value_parties(model, cases.parties(), features=32).drge_gain == pytest.approx(expected)


class Batches:
    """Like a TensorFlow dataset."""

    def __init__(self, X, y):
        self.parts = list(zip(np.array_split(X, 4), np.array_split(y, 4), strict=True))

    def __iter__(self):
        return iter(self.parts)


def test_any_function_of_a_batch_gives_features_and_must_be_the_same_everywhere():
    def encoder(seed):
        weights = np.random.default_rng(seed).normal(size=(cases.INPUTS, 20))
        return lambda x: np.tanh(x @ weights)

    parties = cases.parties(task="two classes")
    mapped = {name: (encoder(0)(X.astype("f4")), y) for name, (X, y) in parties.items()}
    found = value_parties(FeatureMap(encoder(0)), {name: Batches(*rows) for name, rows in parties.items()}, features=32)
    assert found.drge_gain == pytest.approx(value_parties(LinearKernel(), mapped, features=32).drge_gain)
    summaries = {name: cases.summary(parties[name], FeatureMap(encoder(name == "c"))) for name in parties}
    assert cases.score(summaries).status == {"a": "ok", "b": "ok", "c": "mismatch"}


class Pooling(nn.Linear):
    def forward(self, bags):
        return super().forward(bags.amax(1))


def test_bags_of_different_length_are_read_in_any_form():
    bags = [np.random.default_rng(row).normal(size=(1 + row % 7, 3)) for row in range(60)]
    model = partial(Pooling, 3, 3)
    expected = cases.summary((np.stack([bag.max(0, keepdims=True) for bag in bags]), Y), model).gram()
    for data in ((bags, Y), StackDataset(bags, Y), DataLoader(StackDataset(bags, Y), shuffle=True)):
        torch.testing.assert_close(cases.summary(data, model).gram(), expected, rtol=1e-4, atol=1e-4)


def test_sites_whose_torch_draws_weights_in_another_way_agree():
    def factory(skipped):
        torch.rand(skipped)  # as another algorithm would, this changes every number that follows
        return cases.wide_net()

    parties = cases.noisy_parties()
    same, other = (
        {name: cases.summary(rows, partial(factory, skip * (name == "a"))) for name, rows in parties.items()}
        for skip in (0, 1)
    )
    assert cases.score(other).shares == pytest.approx(cases.score(same).shares, abs=0.002)


def test_drawing_keeps_what_is_fixed_and_the_mean_and_spread_of_the_rest():
    pretrained = torch.randn(40, 40)

    def factory():
        net = nn.Sequential(nn.Embedding(50, 40, padding_idx=0), nn.Linear(40, 40), nn.LayerNorm(40), nn.LazyLinear(2))
        net[1].weight.data = pretrained.clone()
        nn.init.normal_(net[2].weight, 1, 0.02)
        return net

    net, other = (drawn_network(factory, key, Inputs.of(torch.tensor([1, 2])), HOST) for key in (b"a", b"b"))
    assert net[1].weight.equal(pretrained) and not net[0].weight[0].any() and not net[2].bias.any()
    figures = [net[0].weight[1:].std(), net[2].weight.mean(), 50 * net[2].weight.std(), 11 * net[3].weight.std()]
    assert torch.stack(figures).tolist() == pytest.approx([1] * 4, rel=0.2) and not net[3].weight.equal(other[3].weight)


class Noisy(nn.Linear):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (partial(Noisy, 5, 3), "training=self.training"),
        (
            lambda: nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3, track_running_stats=False)),
            "statistics of its batch",
        ),
    ],
)
def test_a_model_without_an_output_for_a_row_is_refused_with_the_cause(model, cause):
    for work in (partial(ntk, model, X), partial(value_parties, model, cases.parties())):
        with pytest.raises(InputError, match=cause):
            work()


def test_a_gaussian_kernel_on_unscaled_columns_is_refused():
    parties = {name: (X * [1, 10, 100, 1e3, 1e4], y) for name, (X, y) in cases.parties(task="two classes").items()}
    with pytest.raises(ConsortiumError, match="Standardise the columns"):
        value_parties(RBF(), parties)


def test_the_cpu_does_not_start_cuda_and_a_device_without_float64_is_refused():
    start = mock.Mock(side_effect=RuntimeError)
    with mock.patch("torch.cuda.device_count", lambda: 1), mock.patch("torch.cuda.random._lazy_init", start):
        assert len(cases.value(cases.parties(), device="cpu").judges) == 3 and not start.called
    with pytest.raises(InputError, match="float64"):
        cases.value(cases.parties(), device="mps")


def test_precision_flags_still_follow_their_parent_afterwards():
    flags = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn, backends.cudnn]
    try:
        backends.fp32_precision = "tf32"
        ntk(cases.net, X)
        assert backends.fp32_precision == "tf32"
        backends.fp32_precision = "ieee"
        assert {flag.fp32_precision for flag in flags} == {"ieee"}
    finally:
        backends.fp32_precision = "none"


def test_a_model_may_set_cudnns_flags():
    class Careful(nn.Linear):
        def forward(self, x):
            with backends.cudnn.flags(enabled=False):
                return super().forward(x)

    assert ntk(partial(Careful, 5, 1), X) == pytest.approx(X @ X.T + 1, rel=1e-4, abs=1e-4)
