"""The whole scoring pipeline, from the parties' replies to their valuation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drdv_fl.arrays import Device, resolve_device
from drdv_fl.contributions.admission import admit
from drdv_fl.contributions.agreement import measure_agreement
from drdv_fl.contributions.gains import drge_gains
from drdv_fl.contributions.games import is_exact
from drdv_fl.contributions.intervals import share_margins
from drdv_fl.contributions.moments import Moments
from drdv_fl.contributions.overlap import held_shares, shared_rows
from drdv_fl.contributions.ridge import choose_ridge, fit
from drdv_fl.contributions.screen import Outsider, Pool, screen
from drdv_fl.contributions.shares import split
from drdv_fl.contributions.stack import Stack, stack
from drdv_fl.contributions.valuation import Valuation
from drdv_fl.flags import ABSENCES, Flag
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
    admitted, flagged = admit(replies)
    names, summaries = list(admitted), list(admitted.values())
    everyone = stack(summaries, resolve_device(device))
    pool, outside = screen(everyone)
    all_parties = range(len(names))

    generator = np.random.default_rng(seed % 2**64)
    agreement, gains = measure_agreement(pool.moments), drge_gains(pool.moments, coalitions, generator)
    result = split(pool, agreement, gains.shapley[:, 0])
    margins = share_margins(pool, agreement, gains, generator).exp()
    shared = shared_rows([summaries[p] for p in pool.parties], pool.rows).maximum(pool.echoes.shared)

    def by_name(figures: Tensor, otherwise: Any = math.nan, parties: Sequence[int] = pool.parties) -> dict[str, Any]:
        found = zip(parties, figures.tolist(), strict=True)
        return dict.fromkeys(sorted(replies), otherwise) | {names[p]: figure for p, figure in found}

    shares, neutral = (_with_outsiders(part, pool, outside, everyone.thin) for part in (result.shares, result.neutral))
    earned = shares[pool.parties]
    held = held_shares(earned, shared, pool.rows)
    paid = shares[pool.parties] = earned - held
    intervals = by_name(torch.stack([paid / margins, (paid * margins).clamp(max=1)], dim=1), (0.0, 0.0))
    intervals |= {names[p]: (0.0, float(earned.min())) for p, outsider in outside.items() if outsider.real}

    flags: dict[str, tuple[Flag, ...]] = {name: (flag,) for name, flag in flagged.items()}
    flags |= {names[p]: (outsider.flag,) for p, outsider in outside.items()}
    doubtful = agreement.doubtful & (pool.moments.balance > 0)
    flags |= {name: (Flag.DOUBTFUL_LABELS,) for name, failed in by_name(doubtful, False).items() if failed}
    overlaps = {
        name: {names[q]: round(count) for q, count in zip(pool.parties, counts, strict=False) if count}
        for name, counts in by_name(shared, ()).items()
    }

    judges = [names[p] for p in pool.parties]
    valued = [p for p in all_parties if p not in outside or outside[p].flag != Flag.CONTRARY_LABELS]
    ridge, deviation = _deviations(everyone.select(valued))
    return Valuation(
        shares=by_name(shares, 0.0, all_parties),
        held=by_name(held, 0.0),
        intervals={name: (low, high) for name, (low, high) in intervals.items()},
        neutral_shares=by_name(neutral, 0.0, all_parties),
        size=by_name(result.size),
        quality=by_name(result.quality),
        bonus=by_name(result.bonus),
        deviation=by_name(deviation, parties=valued),
        drge_gain=by_name(gains.shapley[:, 0]),
        gain_error=by_name(gains.variance[:, 0].sqrt()),
        banzhaf=by_name(gains.banzhaf[:, 0]),
        leave_one_out=by_name(gains.leave_one_out[:, 0]),
        helps={name: dict(zip(judges, row, strict=False)) for name, row in by_name(gains.shapley[:, 1:], ()).items()},
        agreement=by_name(agreement.z) | {names[p]: outsider.z for p, outsider in outside.items()},
        rows=by_name(everyone.rows.long(), 0, all_parties),
        counted_rows=by_name(pool.rows * pool.echoes.discount),
        overlaps=overlaps,
        flags={name: flags.get(name, ()) + (Flag.OVERLAP,) * bool(others) for name, others in overlaps.items()},
        evidence=result.evidence,
        judges=tuple(sorted(judges)),
        absent=tuple(sorted(name for name, flag in flagged.items() if flag in ABSENCES)),
        specialists=tuple(name for name, raised in by_name(result.raised, False).items() if raised),
        ridge=ridge,
        exact=is_exact(len(pool.parties), coalitions),
        rehearsal=rehearsal,
    )


def _with_outsiders(shares: Tensor, pool: Pool, outside: Mapping[int, Outsider], everyone: Moments) -> Tensor:
    """Every admitted party's share, from the pool's."""
    weights = shares.min() * shares.new_tensor([outside[p].real if p in outside else 0 for p in range(len(everyone))])
    weights[pool.parties] = shares
    # Sampling coalitions, and screening one party at a time, would tell identical parties apart.
    sums = torch.cat([everyone.gram.flatten(1), everyone.cross.flatten(1)], dim=1)
    twins: Tensor = (torch.cdist(sums, sums) <= 1e-6 * sums.norm(dim=1)).to(weights)
    weights = twins @ weights / twins.sum(1)
    return weights / weights.sum()


def _deviations(parties: Stack) -> tuple[float, Tensor]:
    """The ridge, and |w_all - w_without| for each party, on all the features."""
    thin, one = parties.thin, parties.rows.new_ones(1, 1)
    gram = parties.pooled(torch.ones_like(parties.rows)[None])
    total = replace(thin, gram=gram, cross=thin.cross.sum(0)[None], square=thin.square.sum(0)[None])
    ridge = choose_ridge(total)
    weights = fit(total, ridge, one)
    others = (replace(total, gram=gram - party.gram, cross=total.cross - party.cross) for party in parties)
    return ridge, torch.stack([(weights - fit(rest, ridge, one)).norm() for rest in others])
