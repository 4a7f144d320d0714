"""What further patients at each party would add, from the summaries alone.

With S = (G + ridge)^-1, the ridge model's error around the true one has the covariance

    V = S (sum of noise_i G_i + ridge * mean noise) S

where the last term is the bias of the ridge under the prior that chose it. A judge's loss is too high by
trace(G_j V) / n_j. More patients at party i add to G_i in proportion, and bring that party's noise with them.
"""

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.server.moments import Moments, trace
from drdv_fl.methods.gradients.server.ridge import solve
from drdv_fl.numerics.arrays import slices
from drdv_fl.rule.robust import judge_weights

PARTIES_AT_ONCE = 32


def next_gains(moments: Moments, ridge: Tensor, noise: Tensor, growth: Tensor) -> Tensor:
    """The expected fall in DRGE if one party alone grew by the part `growth` of its size. All are (parties,)."""
    base = moments.rows / moments.rows.sum()
    gram = moments.gram.sum(0)
    identity = torch.ones_like(gram[0]).diag()
    scatter = torch.tensordot(noise, moments.gram, dims=1) + ridge * (base @ noise) * identity
    inverse = solve(gram, ridge, identity)
    remaining = moments.gram.flatten(1) @ (inverse @ scatter @ inverse).flatten() / moments.rows
    reducible = (base @ (trace(moments.square) / moments.rows - noise)).clamp(min=RULE.rounding)
    weights = judge_weights(remaining, base, reducible)
    judges = torch.tensordot(weights / moments.rows, moments.gram, dims=1)

    after = []
    for some in slices(len(moments), PARTIES_AT_ONCE):
        added = growth[some, None, None] * moments.gram[some]
        inverses = solve(gram + added, ridge, identity)
        after.append((judges @ inverses * (inverses @ (scatter + noise[some, None, None] * added))).sum((1, 2)))
    return weights.dot(remaining) - torch.cat(after)
