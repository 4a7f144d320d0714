"""What further patients at a party would add, and what it adds by joining last, from the summaries alone.

Both are the fall in the judges' loss between two ridge models. Where no loss remains to be taken away, the DRGE's
weights on the judges are their base weights, so to first order that is the fall in DRGE too.

With S = (G + ridge)^-1, the loss on new patients is the loss on the fitted ones plus Mallows' optimism
2 noise_j trace(G_j S). More patients at party i are imitated by counting each of its own 1 + f times. That multiplies
their noise by (1 + f)^2, where new ones would bring 1 + f. So (f + f^2) noise_i trace(G S G_i S) is taken off.
"""

import torch
from torch import Tensor

from drdv_fl.methods.gradients.server.moments import Moments
from drdv_fl.methods.gradients.server.ridge import solve
from drdv_fl.numerics.arrays import slices

PARTIES_AT_ONCE = 32


def outlook(moments: Moments, ridge: Tensor, noise: Tensor, growth: Tensor) -> tuple[Tensor, Tensor]:
    """Each party's gain from growing by the part `growth` of its size, and from joining. All are (parties,).

    All the parties judge the former, and the others the latter.
    """
    gram = moments.gram.sum(0)
    cross = moments.cross.sum(0)
    scatter = torch.tensordot(noise, moments.gram, dims=1)
    rows = moments.rows.sum()
    identity = torch.ones_like(gram[0]).diag()
    inverse = solve(gram, ridge, identity)
    model = inverse @ cross

    growing = []
    joining = []
    for some in slices(len(moments), PARTIES_AT_ONCE):
        own_gram = moments.gram[some]
        own_cross = moments.cross[some]
        own_scatter = noise[some, None, None] * own_gram
        f = growth[some, None, None]
        grown = solve(gram + f * own_gram, ridge, identity)
        after = _loss(grown @ (cross + f * own_cross), grown, gram, cross, scatter + f * own_scatter)
        excess = ((f + f.square()) * (gram @ grown) * (grown @ own_scatter)).sum((1, 2))
        growing.append((_loss(model, inverse, gram, cross, scatter) - after + excess) / rows)

        others = gram - own_gram, cross - own_cross, scatter - own_scatter
        without = solve(others[0], ridge, identity)
        fall = _loss(without @ others[1], without, *others) - _loss(model, inverse, *others)
        joining.append(fall / (rows - moments.rows[some]).clamp(min=1))
    return torch.cat(growing), torch.cat(joining)


def _loss(model: Tensor, inverse: Tensor, gram: Tensor, cross: Tensor, scatter: Tensor) -> Tensor:
    """The judges' summed loss on new patients, less their Y'Y. `scatter` sums noise_j G_j over the fitted rows."""
    return (gram.matmul(model).sub(cross, alpha=2) * model).sum((-2, -1)) + 2 * (scatter * inverse).sum((-2, -1))
