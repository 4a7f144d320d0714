"""The CUDA path against the CPU. Needs a card, but not Flower."""

import pytest
import torch
from torch import nn

from drdv_fl import model_deviation, ntk, value_parties
from tests import cases

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA card")


def convolutional():
    return nn.Sequential(nn.Unflatten(1, (1, 5)), nn.Conv1d(1, 30, 3), nn.Tanh(), nn.Flatten(), nn.Linear(90, 3))


@pytest.mark.parametrize("model", [cases.net, convolutional])
@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("coalitions", [512, 16])
def test_shares_agree(model, task, coalitions):
    parties = cases.parties((40, 60, 90, 120, 200, 300), task=task)
    cpu, cuda = (value_parties(model, parties, features=128, coalitions=coalitions, device=d) for d in ("cpu", "cuda"))
    assert cuda.status == cpu.status and cuda.shares == pytest.approx(cpu.shares, abs=1e-4)


def test_row_deviations_agree():
    X, y = cases.rows(50, task="regression")
    cpu, cuda = (model_deviation(ntk(cases.net64, X, device=d), y, 0.1, device=d) for d in ("cpu", "cuda"))
    assert cuda == pytest.approx(cpu)
