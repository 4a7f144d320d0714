"""Testing each party's labels against the other parties' model."""

from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.contributions.moments import Moments
from drdv_fl.contributions.ridge import choose_ridge, fit

CONTRARY_Z = -3
JUDGE_Z = 2


@dataclass(frozen=True)
class Pool:
    """The parties that pass the screen, and what leaving each one out shows. Tensors are (parties,)."""

    parties: list[int]  # their positions before the screen
    moments: Moments
    ridge: float
    basis: Tensor
    deviation: Tensor  # |w_all - w_without|
    correlation: Tensor  # of its labels with the others' predictions
    loss: Tensor  # of the others' model on its rows

    @property
    def z(self) -> Tensor:
        return self.moments.rows.sqrt() * self.correlation

    @property
    def judges(self) -> Tensor:
        return self.z > JUDGE_Z


def screen(moments: Moments) -> Pool:
    """Set aside the parties whose labels run against the others' model.

    They go one at a time, worst first, since a large contrary party makes honest ones look contrary too. The last
    two stay: nothing can show which of two parties is right.
    """
    parties = list(range(len(moments)))
    while True:
        pool = _leave_each_out(parties, moments.centred())
        worst = int(pool.z.argmin())
        if pool.z[worst] >= CONTRARY_Z or len(parties) == 2:
            return pool
        moments = moments.select([p for p in range(len(parties)) if p != worst])
        parties = parties[:worst] + parties[worst + 1 :]


def _leave_each_out(parties: list[int], moments: Moments) -> Pool:
    count, rows = len(moments), moments.rows
    choice = choose_ridge(moments.gram.sum(0), moments.cross.sum(0), moments.square.sum(), int(rows.sum()))
    weights = fit(moments, choice.ridge, 1 - torch.eye(count + 1, count).to(rows))
    without, everyone = weights[:-1], weights[-1]

    # Sums over a party's rows of the others' predictions p and its own labels y. The last feature is the constant.
    projected = moments.gram @ without
    p_sum, y_sum = projected[:, -1], moments.cross[:, -1]
    pp, py = (without * projected).sum((1, 2)), (without * moments.cross).sum((1, 2))
    p_variation = pp - p_sum.square().sum(1) / rows
    y_variation = moments.square - y_sum.square().sum(1) / rows
    covariation = py - (p_sum * y_sum).sum(1) / rows
    varies = (moments.dimensions > 0) & (p_variation > 1e-10 * pp)
    return Pool(
        parties,
        moments,
        choice.ridge,
        choice.basis,
        deviation=(everyone - without).flatten(1).norm(dim=1),
        correlation=torch.where(varies, covariation / (p_variation * y_variation).sqrt(), 0),
        loss=(pp - 2 * py + moments.square) / rows,
    )


def learnability(moments: Moments, party: int) -> float:
    """The log Bayes factor of a party's own features against its own mean, as predictors of its labels."""
    own = moments.select([party]).centred()
    rows, sums = int(own.rows), own.gram[0, -1]
    gram = own.gram[0] - torch.outer(sums, sums) / rows
    if own.dimensions == 0 or gram.trace() <= 1e-10 * own.gram[0].trace():
        return 0.0
    choice = choose_ridge(gram, own.cross[0], own.square[0], rows - 1)
    return choice.log_bayes_factor * float(own.dimensions)
