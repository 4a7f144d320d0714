"""What is measured in one trial. Each function yields records for one table."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from baselines import baseline_values, inverse
from learners import KernelRidge, Learner
from torch import Tensor, nn

import drdv_fl

KEPT = (0.2, 0.45, 0.8)
EPSILONS = (0, 1, 3, 10, 30, 100)
REMOVED = (0.25, 0.5, 0.75, 1)  # of the sample
LEFT_OUT_ROWS = 300
WIDTHS = (16, 64, 256, 1024, 4096)


def row_values(learner: Learner, baselines: bool) -> dict[str, Tensor]:
    device = learner.X.device
    deviation = drdv_fl.model_deviation(learner.kernel, learner.Y, learner.ridge, device=device)
    ridge = learner.ridge if isinstance(learner, KernelRidge) else None
    order = drdv_fl.select_rows(learner.kernel, learner.Y, ridge, max(KEPT), device=device)
    selection = torch.zeros_like(deviation).index_copy(0, order, torch.arange(len(order), 0, -1).to(deviation))
    random = torch.from_numpy(np.random.default_rng(learner.seed).random(len(deviation))).to(deviation)
    return {"random": random, "deviation": deviation, "select_rows": selection} | (
        baseline_values(learner) if baselines else {}
    )


def keeping(learner: Learner, values: dict[str, Tensor]) -> Iterator[dict]:
    for kept in KEPT:
        subsets = torch.stack([value.topk(round(kept * len(value))).indices for value in values.values()])
        for method, losses in zip(values, learner.losses(subsets).cpu(), strict=True):
            record = {"method": method, "kept": kept, "drge": drdv_fl.drge(losses, learner.epsilon)}
            yield record | {f"epsilon {epsilon}": drdv_fl.drge(losses, epsilon) for epsilon in EPSILONS}


def removing(learner: Learner, values: dict[str, Tensor]) -> Iterator[dict]:
    """Rows leave from a random sample, and the rest always stay."""
    rows = len(learner.X)
    size = min(learner.setting.removal_rows, rows * 9 // 10)
    everyone = torch.from_numpy(np.random.default_rng([learner.seed, 1]).permutation(rows)).to(learner.X.device)
    sample, others = everyone[:size], everyone[size:]
    orders = {
        (method, first): sample[value[sample].argsort(descending=first == "highest")]
        for method, value in values.items()
        for first in ("highest", "lowest")
        if method != "select_rows"
    }
    for removed in (round(part * size) for part in (0, *REMOVED)):
        subsets = torch.stack([torch.cat([order[removed:], others]).sort().values for order in orders.values()])
        losses = learner.losses(subsets[:1] if removed in (0, size) else subsets).cpu().expand(len(subsets), -1)
        for (method, first), own in zip(orders, losses, strict=True):
            yield {"method": method, "first": first, "removed": removed, "drge": drdv_fl.drge(own, learner.epsilon)}


def deviation_and_change(learner: KernelRidge, deviation: Tensor) -> Iterator[dict]:
    """How far the DRGE really moves when one row is left out."""
    B = inverse(learner.kernel, learner.ridge)
    alpha = B @ learner.Y.double()
    errors, reach = learner.to_pool @ alpha - learner.pool_labels, learner.to_pool @ B[:, :LEFT_OUT_ROWS]
    whole = drdv_fl.drge(errors.square().sum(1), learner.epsilon)
    for row in range(reach.shape[1]):
        without = (errors - reach[:, row, None] * alpha[row] / B[row, row]).square().sum(1)
        yield {"deviation": float(deviation[row]), "change": abs(drdv_fl.drge(without, learner.epsilon) - whole)}


def widening(X: Tensor, Y: Tensor, seed: int) -> Iterator[dict]:
    kernel = drdv_fl.ReluNTK()
    infinite = kernel(X, device=X.device)
    deviations = partial(drdv_fl.model_deviation, Y=Y, ridge=0.1 * float(infinite.diagonal().mean()), device=X.device)
    for width in WIDTHS:
        layers = partial(kernel.layers, X.shape[1], 0, width)
        empirical = drdv_fl.ntk(lambda layers=layers: nn.Sequential(*layers()), X, seed=seed, device=X.device)
        ranks = torch.stack([deviations(K).argsort().argsort() for K in (empirical, infinite)])
        error = (empirical - infinite).norm() / infinite.norm()
        yield {"width": width, "kernel error": float(error), "rank correlation": float(ranks.corrcoef()[0, 1])}
