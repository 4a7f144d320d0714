"""The whole scoring pipeline, from the parties' summaries to their valuation."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from drdv_fl.arrays import Device, resolve_device
from drdv_fl.contributions.admission import admit
from drdv_fl.contributions.gains import drge_gains
from drdv_fl.contributions.games import is_exact
from drdv_fl.contributions.intervals import pool_margins
from drdv_fl.contributions.overlap import shared_rows
from drdv_fl.contributions.ridge import choose_ridge, solve_in_place
from drdv_fl.contributions.scores import Scores
from drdv_fl.contributions.screen import screen
from drdv_fl.contributions.stack import Stack, resident, stack
from drdv_fl.contributions.valuation import Valuation
from drdv_fl.flags import Flag
from drdv_fl.limits import COALITIONS
from drdv_fl.summary.summary import Summary


def value_summaries(
    replies: Mapping[str, Summary | Flag],
    *,
    rehearsal: bool,
    seed: int = 0,
    coalitions: int = COALITIONS,
    device: Device = "auto",
) -> Valuation:
    """Score what the parties sent: a summary each, or the reason why there is none."""
    device = resolve_device(device)
    admitted, flagged = admit(resident(replies, device), device)
    summaries = list(admitted.values())
    everyone = stack(summaries, device)
    pool, outside = screen(everyone)

    generator = np.random.default_rng(seed % 2**64)
    gains = drge_gains(pool.moments, coalitions, generator)
    valued = [p for p in range(len(summaries)) if p not in outside or outside[p].flag != Flag.CONTRARY_LABELS]
    ridge, deviation = _deviations(everyone.select(valued))
    sums = torch.cat([everyone.thin.gram.flatten(1), everyone.thin.cross.flatten(1)], dim=1)
    return Scores(
        names=list(admitted),
        rows=everyone.rows,
        twins=torch.cdist(sums, sums) <= 1e-6 * sums.norm(dim=1),
        deviation=dict(zip(valued, deviation.tolist(), strict=True)),
        outside=outside,
        pool=pool.parties,
        holdings=pool.holdings,
        agreement=pool.agreement,
        gains=gains,
        margins=pool_margins(pool, gains, generator),
        shared=shared_rows([summaries[p].tally for p in pool.parties], pool.rows).maximum(pool.echoes.shared),
    ).valuation(flagged, "deviation", ridge=ridge, exact=is_exact(len(pool.parties), coalitions), rehearsal=rehearsal)


def _deviations(parties: Stack) -> tuple[float, Tensor]:
    """The ridge, and |w_all - w_without| for each party, on all the features."""
    thin = parties.thin
    gram, cross = parties.pooled(torch.ones_like(thin.rows)), thin.cross.sum(0)
    ridge = choose_ridge(replace(thin, gram=gram[None], cross=cross[None], square=thin.square.sum(0)[None]))
    weights, deviations = solve_in_place(gram.clone(), ridge, cross), torch.empty_like(thin.rows)
    for party, own in enumerate(parties):
        without = solve_in_place(torch.sub(gram, own, out=own), ridge, cross - thin.cross[party])
        deviations[party] = (weights - without).norm()
    return ridge, deviations
