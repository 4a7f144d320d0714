import numpy as np
import pytest
import torch
from sklearn.metrics.pairwise import rbf_kernel
from torch import nn

from drdv_fl import RBF, ConsortiumError, InputError, LinearKernel, ReluNTK, ntk, value_parties
from tests import cases

X = cases.rows(30)[0]


def test_the_kernels_equal_their_formulas():
    assert RBF(2)(X + 1e6, X[:9] + 1e6) == pytest.approx(rbf_kernel(X, X[:9], gamma=1 / 8))
    assert LinearKernel()(X) == pytest.approx(X @ X.T)


@pytest.mark.parametrize("depth", [1, 3])
def test_wide_networks_approach_the_infinite_width_kernel(depth):
    kernel = ReluNTK(depth)
    rows = np.vstack([X, 0 * X[:1], X[:1]])
    wide = np.mean([ntk(lambda: nn.Sequential(*kernel.layers(5, 0)), rows, seed=seed) for seed in range(12)], axis=0)
    assert np.linalg.norm(wide - kernel(rows)) < 0.06 * np.linalg.norm(wide)
    assert kernel(rows)[0] == pytest.approx(kernel(rows)[-1], rel=1e-12)


@pytest.mark.parametrize(("kernel", "error"), [(RBF(2), 0.1), (LinearKernel(), 1e-6), (ReluNTK(), 0.25)])
def test_random_features_estimate_the_kernel_and_value_parties(kernel, error):
    features = cases.row_features(X, cases.SECRET, kernel, 1024)
    assert np.linalg.norm(features @ features.T - kernel(X)) < error * np.linalg.norm(kernel(X))
    parties = cases.parties((80, 90, 100, 120), task="regression")
    v = value_parties(kernel, parties | {"a": (parties["a"][0], -parties["a"][1])}, features=128)
    assert v.status == {"a": "contrary-labels", "b": "ok", "c": "ok", "d": "ok"}


def test_another_length_scale_is_another_recipe():
    summaries = {str(x): cases.summary(cases.rows(60, task="regression"), RBF(x)) for x in (1, 2)}
    with pytest.raises(ConsortiumError, match="different models"):
        cases.score(summaries)


@pytest.mark.parametrize(
    "make", [lambda: RBF(0), lambda: ReluNTK(0), lambda: RBF()(X, X[:, :2]), lambda: RBF()(torch.ones(20_001))]
)
def test_bad_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
