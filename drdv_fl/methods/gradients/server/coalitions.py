"""The DRGE game among whole parties, in which a coalition trains a ridge model on its members' rows."""

from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.server.moments import Moments, trace
from drdv_fl.methods.gradients.server.ridge import solve
from drdv_fl.numerics.arrays import batch_bytes
from drdv_fl.rule.games import Estimate, draw_coalitions, is_exact, semivalues
from drdv_fl.rule.robust import worst_case

BATCH_BYTES = 2**22


def play(moments: Moments, ridge: Tensor, coalitions: int, generator: np.random.Generator) -> Estimate:
    """Each party's values in the game, fitting about `coalitions` models at most on all the axes."""
    draw = partial(draw_coalitions, len(moments), generator=generator, device=moments.gram.device)
    full = partial(worth, moments, RULE.game_ridge * ridge)
    if is_exact(len(moments), coalitions):
        return semivalues(full, draw(coalitions))
    # The values are linear in the game. Most of it is played cheaply, on fewer axes and over many coalitions, and
    # the costly fits are spent only on what that leaves out.
    coarse = partial(worth, moments.leading(RULE.game_axes), RULE.game_ridge * ridge)
    rest = semivalues(lambda members: full(members) - coarse(members), draw(coalitions))
    return semivalues(coarse, draw(RULE.game_factor * coalitions)) + rest


def worth(moments: Moments, ridge: Tensor, members: Tensor) -> Tensor:
    """Minus the DRGE, over the parties, of each coalition's model, from `members`, (coalitions, parties).

    No loss counts as worse than that of predicting the mean. Otherwise a party with odd inputs would earn by undoing
    the error that they cause.

    Returns
    -------
    (coalitions, 1)
    """
    # Each batch reads all the parties' matrices, so it is no smaller than a part of them.
    step = max(len(moments) // 4, 1, batch_bytes(members.device, BATCH_BYTES) // moments.gram[0].nbytes)
    losses = torch.cat([_held_out_losses(moments, ridge, part) for part in members.split(step)])
    return -worst_case(losses.minimum(trace(moments.square) / moments.rows), RULE.epsilon)[:, None]


def _held_out_losses(moments: Moments, ridge: Tensor, members: Tensor) -> Tensor:
    """The mean squared loss of each coalition's model on each party's patients, (coalitions, parties).

    A member's rows were fitted, so its loss is divided by (1 - h)^2, where h is their mean leverage. That is
    generalised cross-validation, which needs no single row.
    """
    flat = moments.gram.flatten(1)
    identity = torch.ones_like(moments.gram[0, 0]).diag()
    inverse = solve(torch.tensordot(members, moments.gram, dims=1), ridge, identity)
    models = inverse @ torch.tensordot(members, moments.cross, dims=1)
    errors = (models @ models.mT).flatten(1) @ flat.T - 2 * models.flatten(1) @ moments.cross.flatten(1).T
    leverage = members * (inverse.flatten(1) @ flat.T / moments.rows).clamp(max=RULE.max_leverage)
    return cast(Tensor, (errors + trace(moments.square)) / moments.rows / (1 - leverage).square())
