"""The paper's baselines, with the training rows as their validation set. A higher value means a row to keep.

docs/paper.md says where each departs from its source.
"""

import math

import torch
from learners import KernelRidge, Learner
from torch import Tensor

CUT_AXES = 1.5  # axes on which a fit is found, for each that it keeps
LAVA_CLASS_ROWS = 100
LAVA_BLUR = 0.1  # the entropic regularisation, as a part of the mean cost


def inverse(kernel: Tensor, ridge: float) -> Tensor:
    return torch.cholesky_inverse(torch.linalg.cholesky(kernel + ridge * torch.eye(len(kernel)).to(kernel)))


def cut_deviation(kernel: Tensor, ridge: float, Y: Tensor) -> Tensor:
    """Deviation with each fit by a float32 pseudo-inverse, which drops the eigenvalues under n * eps of the largest.

    On the leading axes, leaving out a row with features f turns the kernel's eigenproblem into that of diag(s) - f f'.
    """
    values, vectors = torch.linalg.eigh(kernel)
    cut = len(kernel) * torch.finfo(torch.float32).eps * (values[-1] + ridge)
    axes = round(CUT_AXES * int((values + ridge > cut).sum()))
    values = values[-axes:].clamp(min=0)
    features = vectors[:, -axes:] * values.sqrt()
    cross = features.T @ Y

    def without(rows: Tensor, labels: Tensor) -> Tensor:
        own, turn = torch.linalg.eigh(values.diag() - rows[:, :, None] * rows[:, None])
        kept = torch.where(own + ridge > cut, 1 / (own + ridge), 0)
        return turn @ (kept[:, :, None] * (turn.mT @ (cross - rows[:, :, None] * labels[:, None])))

    whole, batches = without(0 * features[:1], Y[:1]), zip(features.split(32), Y.split(32), strict=True)
    return torch.cat([(without(*batch) - whole).norm(dim=(1, 2)) for batch in batches])


def leave_one_out(B: Tensor, ridge: float, Y: Tensor) -> Tensor:
    """The rise in the squared error on all rows. Leaving out row i moves the residuals by (K B)_i alpha_i / B_ii."""
    alpha, hat = B @ Y, torch.eye(len(B)).to(B) - ridge * B
    moves = alpha / B.diagonal()[:, None]
    return 2 * ridge * (moves * (hat @ alpha)).sum(1) + (moves.norm(dim=1) * hat.norm(dim=1)).square()


def influence(B: Tensor, ridge: float, residuals: Tensor) -> Tensor:
    return (residuals * (residuals - ridge * B @ residuals)).sum(1)


def davinz(B: Tensor, residuals: Tensor, X: Tensor) -> Tensor:
    """The bound without a row, less that with all. Its two terms are weighted to have the same spread."""
    count, alpha = len(B), B @ residuals
    whole = (alpha * residuals).sum()
    fit = ((whole - alpha.square().sum(1) / B.diagonal()) / (count - 1)).sqrt() - (whole / count).sqrt()
    distances = torch.cdist(X, X).square()
    likeness = (-distances / distances.median()).exp()
    mmd = (1 - 2 * likeness.mean(1) + likeness.mean()).sqrt() / (count - 1)
    return fit / fit.std() + mmd / mmd.std()


def complexity_gap(X: Tensor, Y: Tensor) -> Tensor:
    units = torch.nn.functional.normalize(X)
    cosine = (units @ units.T).clamp(-1, 1)
    B = inverse(cosine * (math.pi - cosine.acos()) / (2 * math.pi), 1e-6)
    return (B @ (2 * Y - 1)).square().sum(1) / B.diagonal()


def lava(X: Tensor, classes: Tensor) -> Tensor:
    import ot

    def even(count: int) -> Tensor:
        return X.new_full([count], 1 / count)

    cost = torch.cdist(X, X).square()
    members = [(classes == label).nonzero()[:LAVA_CLASS_ROWS, 0] for label in range(int(classes.max()) + 1)]
    between = X.new_tensor([[ot.emd2([], [], cost[a][:, b].cpu().numpy().copy()) for b in members] for a in members])
    cost += between[classes][:, classes]
    _, found = ot.sinkhorn(
        even(len(X)), even(len(X)), cost / cost.mean(), LAVA_BLUR, log=True, stopThr=1e-7, warn=False
    )
    return -found["u"].log()


def baseline_values(learner: Learner) -> dict[str, Tensor]:
    X, Y, ridge = learner.X.flatten(1).double(), learner.Y.double(), learner.ridge
    B, checkpoints = inverse(learner.kernel, ridge), list(learner.checkpoints())
    initial, (last_kernel, last) = checkpoints[0][1], checkpoints[-1]
    if isinstance(learner, KernelRidge):
        # Its residuals are ridge * B Y, and that factor changes no rank.
        values, trained = {"cut deviation": cut_deviation(learner.kernel, ridge, Y)}, (B, ridge, B @ Y)
    else:
        values, trained = {}, (inverse(last_kernel, ridge), ridge, last)
    values |= {
        "leave-one-out": leave_one_out(B, ridge, initial),
        "influence": influence(*trained),
        "TracIn": sum((residuals * (kernel @ residuals)).sum(1) for kernel, residuals in checkpoints),
        "DAVINZ": davinz(B, initial, X),
    }
    if ((Y == 0) | (Y == 1)).all():
        classes = Y.argmax(1) if Y.shape[1] > 1 else Y[:, 0].long()
        values |= {"complexity gap": complexity_gap(X, Y), "LAVA": lava(X, classes)}
    return values
