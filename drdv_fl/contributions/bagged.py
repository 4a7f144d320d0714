"""The scoring of bagged models, from the judges' reports to the valuation.

A judge reports its own scores, so no party's gain rests on its own report, and the most extreme report on each party
counts only as the next one does.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from drdv_fl.arrays import Device, resolve_device
from drdv_fl.contributions.agreement import Agreement, compare_correlations
from drdv_fl.contributions.gains import EPSILON
from drdv_fl.contributions.games import Estimate, draw_coalitions, is_exact, semivalues
from drdv_fl.contributions.intervals import COALITIONS as INTERVAL_COALITIONS
from drdv_fl.contributions.intervals import share_margins
from drdv_fl.contributions.moments import votes
from drdv_fl.contributions.panel import Panel, admit_judgements, seat
from drdv_fl.contributions.robust import winsorised, worst_weights
from drdv_fl.contributions.scores import Scores
from drdv_fl.contributions.screen import Outsider, failing_labels, one_class_outsider
from drdv_fl.contributions.shares import Holdings
from drdv_fl.contributions.valuation import Valuation
from drdv_fl.flags import Flag
from drdv_fl.limits import COALITIONS
from drdv_fl.summary.judgement import Judgement

BUDGET_FACTOR = 8  # a coalition needs no fit here


def value_judgements(
    replies: Mapping[str, Judgement | Flag],
    *,
    rehearsal: bool,
    seed: int = 0,
    coalitions: int = COALITIONS,
    device: Device = "auto",
) -> Valuation:
    """Score what the parties sent: a judgement each, or the reason why there is none."""
    admitted, flagged = admit_judgements(replies)
    everyone, budget = seat(admitted, resolve_device(device)), BUDGET_FACTOR * coalitions
    pool, outside = _screen(everyone)
    panel, generator = everyone.select(pool), np.random.default_rng(seed % 2**64)
    holdings, agreement = panel.holdings, _agreement(panel)
    gains = _gains(panel, draw_coalitions(len(panel), budget, generator, panel.rows.device))
    few = draw_coalitions(len(panel), INTERVAL_COALITIONS, generator, panel.rows.device)

    def rescore(gram: Tensor) -> tuple[Agreement, Tensor]:
        moved = replace(panel, gram=gram)
        return _agreement(moved), _gains(moved, few).shapley[:, 0]

    def recount(_: Tensor) -> Holdings:
        return holdings

    # Resampling the reports leaves out that other patients would also train other learners. That is taken to add as
    # much variance again, and more for few rows.
    margins = share_margins(panel.gram, panel.judged, rescore, recount, agreement, gains, "data-oob", generator)

    # Every party's rows are scored by its own learners and by those in the union.
    scorers = torch.eye(len(everyone), dtype=torch.bool, device=panel.rows.device)
    scorers[:, pool] = True
    covariance, _ = _with_labels(everyone, scorers & everyone.ran)
    values = (covariance / everyone.gram[:, -1, -1]).nan_to_num(0, 0, 0)
    return Scores(
        names=list(admitted),
        rows=everyone.rows,
        twins=scorers.new_ones(len(everyone)).diag(),
        deviation={p: x for p, x in enumerate(values.tolist()) if p not in outside or outside[p].real},
        outside=outside,
        pool=pool,
        holdings=holdings,
        agreement=agreement,
        gains=gains,
        margins=(2 * margins.square() + 1 / panel.rows).sqrt(),
        shared=panel.shared,
    ).valuation(flagged, "data-oob", ridge=0.0, exact=is_exact(len(pool), budget), rehearsal=rehearsal)


def _screen(everyone: Panel) -> tuple[list[int], dict[int, Outsider]]:
    holdings = everyone.holdings
    one_class = ((holdings.balance == 0) & (holdings.specialism == 0)).nonzero().flatten().tolist()
    if len(pool := [p for p in range(len(everyone)) if p not in one_class]) < 2:
        return list(range(len(everyone))), {}
    panel = everyone.select(pool)
    outside = failing_labels(pool, lambda some: _agreement(panel.select(some)))
    pool = [p for p in pool if p not in outside]
    agreement = _agreement(everyone.select(pool))
    return pool, outside | {p: one_class_outsider(agreement, everyone.judged[p]) for p in one_class}


def _with_labels(panel: Panel, models: Tensor) -> tuple[Tensor, Tensor]:
    """For each judge, the covariance and the correlation of its labels with the mean prediction of its `models`.

    The covariance is the learners' mean score less what they would score if the labels were shuffled, where a score is
    the probability given to the right class, or minus half the squared error.
    """
    weights = models.to(panel.gram) / models.sum(1, keepdim=True).clamp(min=1)
    covariance, variance = (weights * panel.gram[:, -1, :-1]).sum(1), panel.gram[:, -1, -1]
    spread = torch.einsum("qp,qpr,qr->q", weights, panel.gram[:, :-1, :-1], weights)
    return covariance, torch.where(spread * variance > 1e-12 * variance**2, covariance / (spread * variance).sqrt(), 0)


def _agreement(panel: Panel) -> Agreement:
    """With the union, or with a party's own learners if they do better, as a specialist's do."""
    own = panel.ran.new_ones(len(panel)).diag()
    union, alone, peers = (_with_labels(panel, models)[1] for models in (panel.ran, own, panel.ran & ~own))
    balance = panel.holdings.balance
    return compare_correlations(union.maximum(alone), peers, panel.judged, balance, panel.dimensions, guarded=True)


def _gains(panel: Panel, strata: list[Tensor]) -> Estimate:
    """Each judge's game is minus its loss under the mean of a coalition's other models, over that under no model."""
    labels, weights = panel.means[:, -1], votes(panel.judged)
    centre = weights @ labels / weights.sum() if panel.classes else labels.quantile(0.5, dim=0)
    offsets, crossed = panel.means[:, :-1] - labels[:, None], panel.gram[:, -1:, :-1]
    errors = panel.gram[:, :-1, :-1] - crossed - crossed.mT + panel.gram[:, -1:, -1:] + offsets @ offsets.mT
    errors = errors / (panel.gram[:, -1, -1] + (labels - centre).square().sum(1)).clamp(min=1e-300)[:, None, None]
    peers = panel.ran & ~panel.ran.new_ones(len(panel)).diag()
    errors = errors * peers[:, :, None] * peers[:, None]

    def losses(members: Tensor) -> Tensor:
        sums = (members[:, :, None] * members[:, None]).flatten(1) @ errors.flatten(1).T
        return (sums / (members @ peers.T.to(members)).square()).nan_to_num(1).clamp(0, 1)

    found, judges = semivalues(lambda members: -losses(members), strata), peers.T
    worst = worst_weights(losses(errors.new_ones(1, len(panel)))[0], EPSILON) * judges
    worst = worst / worst.sum(1, keepdim=True).clamp(min=1e-300)

    def over_judges(values: Tensor) -> Tensor:
        gain = (worst * winsorised(values, judges)).sum(1, keepdim=True)
        # Two parties have no judge in common, so nothing compares their gains.
        return torch.cat([gain.mean().expand_as(gain) if len(panel) == 2 else gain, values * judges], dim=1)

    return Estimate(
        over_judges(found.shapley),
        over_judges(found.variance.sqrt()).square(),
        over_judges(found.banzhaf),
        over_judges(found.leave_one_out),
    )
