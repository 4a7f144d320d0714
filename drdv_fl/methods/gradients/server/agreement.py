"""How well the consortium's ridge model predicts each party's labels."""

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.server.moments import Moments, trace
from drdv_fl.methods.gradients.server.projection import Projection
from drdv_fl.methods.gradients.server.ridge import choose_ridge, models_without_each, solve
from drdv_fl.outcomes.outcome import Outcome
from drdv_fl.rule.measurements import Correlations


def correlations(projection: Projection, outcome: Outcome) -> Correlations:
    """Each party's correlation with the shared model and with the model of its peers, within its own rows.

    In the fit, no party counts for more rows than the median party has. Below, p is a prediction and y a label, so
    that `py` is the sum of their products over a party's rows.
    """
    labels = projection.labels
    voted = projection.weighted(labels.votes / labels.rows)
    moments = voted.prepared(outcome)
    ridge = choose_ridge(moments)
    inverse = solve(moments.gram.sum(0), ridge, torch.ones_like(moments.gram[0, 0]).diag())

    scales = outcome.label_scales(voted.labels)
    within = moments if outcome.own_means else voted.within.scaled(outcome.feature_scales(labels), scales)
    directions = outcome.label_directions(voted.labels)
    yy = trace(within.square)
    pp, py = _products(within, inverse @ moments.cross.sum(0) @ directions)
    peers_pp, peers_py = _products(within, models_without_each(moments, ridge) @ directions)

    def correlation(pp: Tensor, py: Tensor) -> Tensor:
        return torch.where(labels.varies & (pp > RULE.rounding**2 * yy), py / (pp * yy).sqrt(), 0)

    # Leaving a row out takes about h * y off its prediction p, where h is the mean leverage.
    h = (within.gram.flatten(1) @ inverse.flatten() / labels.rows).clamp(max=RULE.max_leverage)
    dimensions = (yy.square() / within.square.square().sum((1, 2))).nan_to_num(1, 1)
    shared = correlation(pp - 2 * h * py + h.square() * yy, py - h * yy)
    peers = correlation(peers_pp, peers_py)
    return Correlations(
        # A row's positions may be more independent than they count for, and then too much was taken off.
        shared=shared.maximum(peers) if labels.outcome == "positions" else shared,
        peers=peers,
        foreseen=(peers_pp / yy).nan_to_num(0).clamp(0, 1).sqrt(),
        precision=(labels.rows * dimensions).sqrt(),
    )


def _products(moments: Moments, models: Tensor) -> tuple[Tensor, Tensor]:
    """The sums of p p and of p y over each party's rows, for the predictions p of its one of the `models`."""
    return (moments.gram @ models * models).sum((1, 2)), (models * moments.cross).sum((1, 2))
