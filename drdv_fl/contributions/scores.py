"""Where the two methods meet: from the admitted parties' scores to a valuation of every party."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from drdv_fl.contributions.agreement import Agreement
from drdv_fl.contributions.games import Estimate
from drdv_fl.contributions.overlap import held_shares
from drdv_fl.contributions.screen import Outsider
from drdv_fl.contributions.shares import Holdings, split
from drdv_fl.contributions.valuation import Valuation
from drdv_fl.flags import ABSENCES, Flag
from drdv_fl.limits import Method

MAX_HELPS = 500**2  # more would not fit in a ledger entry


@dataclass(frozen=True)
class Scores:
    """A party is its position in `names`. The fields after `pool` are those of the parties in it."""

    names: list[str]
    rows: Tensor  # (admitted,)
    twins: Tensor  # which parties are identical, (admitted, admitted)
    deviation: Mapping[int, float]
    outside: Mapping[int, Outsider]
    pool: list[int]
    holdings: Holdings
    agreement: Agreement
    gains: Estimate  # of the DRGE game, then of each judge's
    margins: Tensor  # from `share_margins`
    shared: Tensor  # the rows that two parties share, (pool, pool)

    def valuation(self, flagged: Mapping[str, Flag], method: Method, **facts: Any) -> Valuation:
        """`flagged` are the parties that were not admitted, and `facts` the fields that describe the run."""
        names, pool, outside, gains = self.names, self.pool, self.outside, self.gains
        everyone, admitted = sorted([*names, *flagged]), range(len(names))

        def by_name(figures: Tensor, otherwise: Any = math.nan, parties: Sequence[int] = pool) -> dict[str, Any]:
            found = zip(parties, figures.tolist(), strict=True)
            return dict.fromkeys(everyone, otherwise) | {names[p]: figure for p, figure in found}

        result, margins = split(self.holdings, self.agreement, gains.shapley[:, 0], method), self.margins.exp()
        shares, neutral = self._with_outsiders(result.shares), self._with_outsiders(result.neutral)
        earned = shares[pool]
        held = held_shares(earned, self.shared, self.holdings.rows)
        if method == "data-oob":
            # Doubtful parties stay in the pool only if no side has a majority, and then a person must choose one.
            held = held.maximum(earned / 2 * self.agreement.doubtful.any())
        paid = shares[pool] = earned - held
        intervals = by_name(torch.stack([paid / margins, (paid * margins).clamp(max=1)], dim=1), (0.0, 0.0))
        intervals |= {names[p]: (0.0, float(earned.min())) for p, outsider in outside.items() if outsider.real}

        flags: dict[str, tuple[Flag, ...]] = {name: (flag,) for name, flag in flagged.items()}
        flags |= {names[p]: (outsider.flag,) for p, outsider in outside.items()}
        flags |= {name: (Flag.DOUBTFUL_LABELS,) for name, bad in by_name(self.agreement.doubtful, False).items() if bad}
        judges = [names[p] for p in pool]
        overlaps = {
            name: {other: round(count) for other, count in zip(judges, counts, strict=False) if count}
            for name, counts in by_name(self.shared, ()).items()
        }
        helped = earned.argsort(descending=True, stable=True)[: MAX_HELPS // len(pool)].sort().values
        helps, helped_names = by_name(gains.shapley[:, 1:][:, helped], ()), [judges[p] for p in helped.tolist()]
        return Valuation(
            shares=by_name(shares, 0.0, admitted),
            held=by_name(held, 0.0),
            intervals={name: (low, high) for name, (low, high) in intervals.items()},
            neutral_shares=by_name(neutral, 0.0, admitted),
            size=by_name(result.size),
            quality=by_name(result.quality),
            bonus=by_name(result.bonus),
            deviation=dict.fromkeys(everyone, math.nan) | {names[p]: x for p, x in self.deviation.items()},
            drge_gain=by_name(gains.shapley[:, 0]),
            gain_error=by_name(gains.variance[:, 0].sqrt()),
            banzhaf=by_name(gains.banzhaf[:, 0]),
            leave_one_out=by_name(gains.leave_one_out[:, 0]),
            helps={name: dict(zip(helped_names, row, strict=False)) for name, row in helps.items()},
            agreement=by_name(self.agreement.z) | {names[p]: outsider.z for p, outsider in outside.items()},
            rows=by_name(self.rows.long(), 0, admitted),
            counted_rows=by_name(self.holdings.counted),
            overlaps=overlaps,
            flags={name: flags.get(name, ()) + (Flag.OVERLAP,) * bool(others) for name, others in overlaps.items()},
            evidence=float(result.evidence),
            judges=tuple(sorted(judges)),
            absent=tuple(sorted(name for name, flag in flagged.items() if flag in ABSENCES)),
            specialists=tuple(name for name, raised in by_name(result.raised, False).items() if raised),
            method=method,
            **facts,
        )

    def _with_outsiders(self, shares: Tensor) -> Tensor:
        """Every admitted party's share, from the pool's."""
        reals = [self.outside[p].real if p in self.outside else 0 for p in range(len(self.names))]
        weights = shares.min() * shares.new_tensor(reals)
        weights[self.pool] = shares
        # Sampling coalitions, and screening one party at a time, would tell identical parties apart.
        weights = self.twins.to(weights) @ weights / self.twins.sum(1)
        return weights / weights.sum()
