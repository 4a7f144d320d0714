"""The rule's steps in order: screen, value, draw towards the split by information, and hold."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from drdv_fl.definitions.flags import Flag
from drdv_fl.outcomes.kinds import outcome_for
from drdv_fl.outcomes.outcome import Outcome
from drdv_fl.rule.holds import hold
from drdv_fl.rule.measurements import Consortium, Contributions
from drdv_fl.rule.screen import screen
from drdv_fl.rule.shrinkage import Rates


@dataclass(frozen=True)
class Payout:
    """A party is its position in the consortium. Tensors have a row for each, unless they are marked as the pool's."""

    pool: list[int]  # the parties that were scored
    information: Tensor
    earned: Tensor  # its part of the pot, which adds up to 1
    paid: Tensor  # the part of that which is not held
    intervals: Tensor  # of `paid`, (parties, 2)
    flags: list[tuple[Flag, ...]]
    agreement: dict[int, float]
    evidence: float
    contributions: Contributions  # the pool's
    raised: Tensor  # whether a party of the pool was topped up


@dataclass(frozen=True)
class _Scores:
    outcome: Outcome
    contributions: Contributions
    expected: Tensor  # the rate that a party's classes would earn in anyone's hands
    top_ups: Tensor
    rates: Rates


def pay_out(consortium: Consortium, generator: np.random.Generator) -> Payout:
    """Split the pot. `generator` sets only the intervals.

    A party that is set aside has its part by information held, and the pool shares the rest as if it were absent.
    """
    screening = screen(consortium)
    pool = screening.pool
    doubts = dict(screening.doubts)
    scores = _score(consortium, pool)
    while harmful := [party for party, rate in zip(pool, scores.rates.drawn().tolist(), strict=True) if rate <= 0]:
        doubts |= dict.fromkeys(harmful, Flag.DOUBTFUL_LABELS)
        pool = [party for party in pool if party not in doubts]
        scores = _score(consortium, pool)

    distinct = consortium.patients.new_tensor([consortium.sources[party].distinct for party in pool])
    shared = consortium.shared[pool].sum(1) / distinct
    holds = hold(scores.rates, scores.expected, scores.contributions.unexplained, consortium.repeats[pool], shared)
    information = scores.outcome.information(replace(consortium.labels, rows=consortium.patients))
    earned = information / information.sum()
    pot = earned[pool].sum()
    earned[pool] = pot * holds.earned
    paid = torch.zeros_like(earned)
    paid[pool] = pot * holds.paid
    if screening.contested:
        doubts |= dict.fromkeys(pool, Flag.CONTRARY_LABELS)
        earned = information / information.sum()
        paid = torch.zeros_like(earned)

    intervals = earned.new_zeros(len(earned), 2)
    information_errors = scores.outcome.information_error(consortium.labels.select(pool))
    intervals[pool] = (paid[pool, None] * scores.rates.intervals(information_errors, generator)).clamp(max=1)

    flags: list[tuple[Flag, ...]] = [(doubts[party],) if party in doubts else () for party in range(len(earned))]
    for flag, raised in holds.flags.items():
        for party, is_raised in zip(pool, raised.tolist(), strict=True):
            flags[party] += (flag,) * is_raised
    evidence = float(scores.rates.evidence)
    raised = scores.top_ups * scores.rates.signal > 0
    return Payout(
        pool, information, earned, paid, intervals, flags, screening.agreement, evidence, scores.contributions, raised
    )


def _score(consortium: Consortium, pool: list[int]) -> _Scores:
    labels = consortium.labels.select(pool)
    outcome = outcome_for(labels)
    found = consortium.measurer.contributions(pool, outcome)
    information = outcome.information(labels)
    rates = Rates.of(found.values, found.errors, information)
    if found.classes is None:
        return _Scores(outcome, found, torch.ones_like(information), torch.zeros_like(information), rates)
    # Where no peer holds a party's classes, nothing but its own rate says what they are worth.
    class_rates = Rates.of(found.classes.values, found.errors, information).rates
    expected = rates.rates.lerp(class_rates, outcome.coverage(labels))
    top_ups = outcome.top_ups(labels, expected, found.classes.separation)
    return _Scores(outcome, found, expected, top_ups, rates.raised(top_ups))
