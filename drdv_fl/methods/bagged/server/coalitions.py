"""The DRGE game among whole parties, in which a coalition predicts the mean of its members' bagged models."""

import numpy as np
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.bagged.server.panel import Panel
from drdv_fl.rule.games import Estimate, draw_coalitions, semivalues
from drdv_fl.rule.robust import worst_case


def play(panel: Panel, coalitions: int, generator: np.random.Generator) -> Estimate:
    """Each party's values in the game. A coalition needs no fit here, so more of them are sampled.

    A judge's loss is taken over that of predicting the consortium's mean, and counts as no worse than that.
    """
    labels = panel.means[:, -1]
    offsets = panel.means[:, :-1] - labels[:, None]
    crossed = panel.gram[:, -1:, :-1]
    # For each judge, the mean products of two models' errors.
    errors = panel.gram[:, :-1, :-1] - crossed - crossed.mT + panel.gram[:, -1:, -1:] + offsets @ offsets.mT
    baseline = panel.gram[:, -1, -1] + (labels - panel.labels.pooled_means).square().sum(1)
    errors = errors / baseline[:, None, None] * panel.ran[:, :, None] * panel.ran[:, None]

    def worth(members: Tensor) -> Tensor:
        sums = (members[:, :, None] * members[:, None]).flatten(1) @ errors.flatten(1).T
        losses = (sums / (members @ panel.ran.T.to(members)).square()).nan_to_num(1).clamp(0, 1)
        return -worst_case(losses, RULE.epsilon)[:, None]

    return semivalues(worth, draw_coalitions(len(panel), RULE.game_factor * coalitions, generator, errors.device))
