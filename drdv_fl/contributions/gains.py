"""Each party's DRGE gain: its Shapley value in lowering the worst-case loss over the hospitals."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from drdv_fl.contributions.games import Estimate, draw_coalitions, is_exact, semivalues
from drdv_fl.contributions.moments import Moments, trace
from drdv_fl.contributions.ridge import choose_ridge, held_out_losses
from drdv_fl.contributions.robust import worst_case

EPSILON = 0.25
# The pooled ridge assumes alike hospitals. A larger one steadies the models of small coalitions on unlike ones.
RIDGE_FACTOR = 2
COARSE_AXES = 32
COARSE_BUDGET_FACTOR = 8


def game_ridge(moments: Moments) -> float:
    return RIDGE_FACTOR * choose_ridge(moments)


def worth(moments: Moments, ridge: float, members: Tensor) -> Tensor:
    """Minus the DRGE, over the parties, of each coalition's model, then minus each of its losses.

    Returns (coalitions, 1 + parties).

    No loss counts as worse than that of predicting the mean. Otherwise a party with odd inputs would earn by undoing
    the error that they cause.
    """
    losses = held_out_losses(moments, ridge, members).minimum(trace(moments.square) / moments.rows)
    return -torch.cat([worst_case(losses, EPSILON)[:, None], losses], dim=1)


def drge_gains(moments: Moments, coalitions: int, generator: np.random.Generator) -> Estimate:
    """Play the game, fitting about `coalitions` models at most on all the axes."""
    ridge = game_ridge(moments)
    draw = partial(draw_coalitions, len(moments), generator=generator, device=moments.gram.device)
    full = partial(worth, moments, ridge)
    if is_exact(len(moments), coalitions):
        return semivalues(full, draw(coalitions))
    # The values are linear in the game. Most of it is played cheaply, on fewer axes and over many coalitions;
    # the costly fits are spent only on what that leaves out.
    coarse = partial(worth, moments.leading(COARSE_AXES), ridge)
    rest = semivalues(lambda members: full(members) - coarse(members), draw(coalitions))
    return semivalues(coarse, draw(COARSE_BUDGET_FACTOR * coalitions)) + rest
