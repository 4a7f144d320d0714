import numpy as np
import torch

from drdv_fl.methods.gradients.server.moments import Moments
from drdv_fl.methods.gradients.server.outlook import outlook

SLOPES = torch.tensor([1, 1, 0.3]).double()  # the last party's labels follow the inputs less
NOISE = torch.tensor([1, 1, 2]).double()
RIDGE = torch.tensor(5).double()
SCALES = torch.linspace(0.3, 1, 12).double()


def sums(rows, draws):
    F = torch.randn(draws, 3, rows, 12, dtype=torch.float64) * SCALES
    y = SLOPES[:, None, None] * F.sum(3, keepdim=True) / 3 + NOISE[:, None, None].sqrt() * torch.randn_like(F[..., :1])
    return F.mT @ F, F.mT @ y, y.mT @ y


def true_losses(gram, cross):
    """Each party's loss on new patients, less its noise, (draws, parties)."""
    models = torch.linalg.solve(gram + RIDGE * torch.eye(12), cross)[:, None, :, 0]
    return ((models - SLOPES[:, None] / 3) * SCALES).square().sum(2)


def test_on_average_both_gains_are_those_of_really_adding_the_patients():
    torch.manual_seed(0)
    (gram, cross, square), (more_gram, more_cross, _) = sums(150, 1500), sums(100, 1500)
    rows = torch.full((3,), 150).double()
    noise = NOISE + ((SLOPES - SLOPES.mean())[:, None] / 3 * SCALES).square().sum(1)  # around the shared model
    said = [outlook(Moments(rows, *own), RIDGE, noise, 100 / rows) for own in zip(gram, cross, square, strict=True)]
    growing, joining = np.mean(said, axis=0)
    now = true_losses(gram.sum(1), cross.sum(1))
    for party in range(3):
        grown = true_losses(gram.sum(1) + more_gram[:, party], cross.sum(1) + more_cross[:, party])
        without = true_losses(gram.sum(1) - gram[:, party], cross.sum(1) - cross[:, party])
        others = np.delete((without - now).numpy(), party, axis=1)
        np.testing.assert_allclose(growing[party], (now - grown).mean(), atol=0.0015)
        np.testing.assert_allclose(joining[party], others.mean(), atol=0.003)
    assert growing[0] > 0.003 > growing[2] and joining[0] > joining[2]
