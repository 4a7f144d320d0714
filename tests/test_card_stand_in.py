"""The CUDA tests where there is no card."""

import pytest
import torch

from tests import test_cuda
from tests.card_stand_in import stand_in
from tests.test_cuda import *  # noqa: F403

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="there is a real card"),
    pytest.mark.filterwarnings("ignore:PyTorch was compiled without cuDNN"),
]


@pytest.fixture(autouse=True)
def card():
    with stand_in():
        yield


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.ones(4)[x.long()],
        lambda x: torch.cat([x.new_zeros(1), torch.from_numpy(x.numpy(force=True))]),
        lambda x: x.index_select(0, torch.arange(2)),
        lambda x: x.cpu() @ torch.autograd.grad(x.requires_grad_()[1:].sum(), x)[0],
        lambda x: x.long() @ x.long(),
        lambda x: x.numpy(),
    ],
)
def test_the_stand_in_refuses_what_cuda_does(mistake):
    mistake(torch.ones(3))
    with pytest.raises((RuntimeError, TypeError), match=r"(?i)cuda"):
        mistake(torch.ones(3, device="cuda"))


def test_the_stand_in_counts_waits():
    x = torch.ones(3, device="cuda")
    waiting = x.sum().item, x.tolist, x.nonzero, lambda: x[x > 0], lambda: x[[0, 1]], lambda: torch.ones(3).to(x)
    assert [test_cuda.waits(work) for work in (*waiting, x.sum)] == [1] * len(waiting) + [0]
