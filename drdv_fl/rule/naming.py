"""From the rule's tensors to a valuation, which has every party's figures by name."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from drdv_fl.definitions.flags import ABSENCES, Flag
from drdv_fl.rule.games import Estimate, is_exact
from drdv_fl.rule.measurements import Consortium
from drdv_fl.rule.payout import pay_out
from drdv_fl.rule.valuation import Semivalues, Valuation

MAX_HELPS = 500**2  # more would not fit in a ledger entry


def value_consortium(
    consortium: Consortium, refused: Mapping[str, Flag], *, method: str, rehearsal: bool, seed: int, coalitions: int
) -> Valuation:
    """Apply the rule. `refused` are the parties without a usable reply, which are listed with their flags.

    `seed` moves no amount under the default rule. It sets the intervals, and the sample of about `coalitions`
    coalitions should the values of whole parties be asked for.
    """
    payout = pay_out(consortium, np.random.default_rng(seed % 2**64))
    names = consortium.names
    everyone = sorted([*names, *refused])
    judges = [names[party] for party in payout.pool]
    by_name = partial(_by_name, everyone)

    def at_positions(figures: Mapping[int, float]) -> dict[str, float]:
        return dict.fromkeys(everyone, math.nan) | {names[party]: figure for party, figure in figures.items()}

    def of_judges(figures: Tensor | None) -> dict[str, float]:
        return {} if figures is None else dict(sorted(zip(judges, figures.tolist(), strict=True)))

    found = payout.contributions
    best_paid = payout.earned[payout.pool].argsort(descending=True, stable=True)
    helped = best_paid[: MAX_HELPS // len(judges)].sort().values
    helped_names = [judges[judge] for judge in helped.tolist()]
    helps = by_name(judges, found.helps(helped), ())
    shared = by_name(names, consortium.shared, ())
    neutral = payout.information / payout.information.sum()
    sources = dict(zip(names, consortium.sources, strict=True))
    flags = {name: (flag,) for name, flag in refused.items()} | dict(zip(names, payout.flags, strict=True))
    return Valuation(
        shares=by_name(names, payout.paid, 0.0),
        held=by_name(names, payout.earned - payout.paid, 0.0),
        intervals={name: (low, high) for name, (low, high) in by_name(names, payout.intervals, (0.0, 0.0)).items()},
        information=by_name(names, payout.information, 0.0),
        neutral_shares=by_name(names, neutral, 0.0),
        quality=by_name(judges, (payout.earned / neutral)[payout.pool]),
        drge_gain=by_name(judges, found.values),
        gain_error=by_name(judges, found.errors),
        next_gain=of_judges(found.next_gains),
        last_gain=of_judges(found.last_gains),
        deviation=at_positions(consortium.deviation),
        helps={name: dict(zip(helped_names, row, strict=False)) for name, row in helps.items()},
        agreement=at_positions(payout.agreement),
        rows=dict.fromkeys(everyone, 0) | {name: source.rows for name, source in sources.items()},
        patients=by_name(names, consortium.patients.long(), 0),
        lacking={name: sources[name].lacking for name in sorted(sources) if sources[name].lacking},
        counted_rows=by_name(names, consortium.labels.rows),
        overlaps={
            name: {other: round(count) for other, count in zip(names, counts, strict=False) if count}
            for name, counts in shared.items()
        },
        flags={name: flags[name] for name in everyone},
        evidence=payout.evidence,
        judges=tuple(sorted(judges)),
        absent=tuple(sorted(name for name, flag in refused.items() if flag in ABSENCES)),
        specialists=tuple(name for name, raised in by_name(judges, payout.raised, False).items() if raised),
        ridge=consortium.ridge,
        rehearsal=rehearsal,
        method=method,
        play=partial(_semivalues, found.play, everyone, judges, seed, coalitions),
    )


def _semivalues(
    play: Callable[[int, np.random.Generator], Estimate],
    everyone: Sequence[str],
    judges: Sequence[str],
    seed: int,
    coalitions: int,
) -> Semivalues:
    found = play(coalitions, np.random.default_rng(seed % 2**64))
    figures = found.shapley, found.banzhaf, found.leave_one_out, found.variance.sqrt()
    shapley, banzhaf, leave_one_out, error = (_by_name(everyone, judges, figure[:, 0]) for figure in figures)
    return Semivalues(shapley, banzhaf, leave_one_out, error, is_exact(len(judges), coalitions))


def _by_name(everyone: Sequence[str], some: Sequence[str], figures: Tensor, missing: Any = math.nan) -> dict[str, Any]:
    """`figures` has a row for each of `some`, and the rest of `everyone` get `missing`."""
    return dict.fromkeys(everyone, missing) | dict(zip(some, figures.tolist(), strict=True))
