"""Deciding which parties are scored against each other. Those left out move nobody else's share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from drdv_fl.contributions.agreement import CONTRARY_Z, Agreement, measure_agreement
from drdv_fl.contributions.echoes import Echoes, find_echoes
from drdv_fl.contributions.moments import Moments
from drdv_fl.contributions.ridge import principal_axes
from drdv_fl.contributions.shares import Holdings
from drdv_fl.contributions.specialists import specialism
from drdv_fl.contributions.stack import Stack
from drdv_fl.flags import Flag

AXES = 128
MAX_REPEATS = 8  # times the median party's


@dataclass(frozen=True)
class Pool:
    """Some of the parties, seen on the leading principal axes of their features, with repeats discounted."""

    parties: list[int]
    moments: Moments
    rows: Tensor  # before the discount, (parties,)
    echoes: Echoes

    @cached_property
    def agreement(self) -> Agreement:
        return measure_agreement(self.moments)

    @cached_property
    def holdings(self) -> Holdings:
        moments = self.moments
        return Holdings(self.rows, self.echoes.repeats, moments.rows, moments.balance, specialism(moments))

    def agreement_among(self, some: list[int]) -> Agreement:
        return self.agreement if len(some) == len(self.parties) else measure_agreement(self.moments.select(some))


@dataclass(frozen=True)
class Outsider:
    flag: Flag
    real: float  # its pay, as a part of the smallest in the pool
    z: float


def gather_pool(everyone: Stack, parties: Sequence[int]) -> Pool:
    chosen = everyone.select(parties)
    rows = chosen.rows
    values, axes = principal_axes(chosen.pooled(chosen.thin.votes / rows), round(float(rows.sum())))
    echoes = find_echoes(chosen, values, axes)
    # An eigenvector's sign is arbitrary. Fixing it makes the resampling independent of the blinding.
    axes = axes[:, :AXES]
    axes = axes * torch.where(chosen.thin.gram[0, :, -1] @ axes < 0, -1, 1)
    return Pool(list(parties), chosen.condensed(axes).weighted(echoes.discount).centred(), rows, echoes)


def screen(everyone: Stack) -> tuple[Pool, dict[int, Outsider]]:
    """The pool, and the parties outside it. It is gathered again without them, so they leave no trace in it."""

    def without(pool: Pool, leaving: Collection[int]) -> Pool:
        return gather_pool(everyone, [p for p in pool.parties if p not in leaving]) if leaving else pool

    whole = gather_pool(everyone, range(len(everyone.rows)))
    repeats = whole.echoes.repeats
    # Only a party with many more distinct rows than features can look repeated through its fine detail.
    few = whole.rows / repeats < 2 * everyone.summaries[0].features
    repeated = _where((repeats > MAX_REPEATS * repeats.median()) & few)
    one_class = _where((whole.moments.balance == 0) & (whole.holdings.specialism == 0))
    if len(whole.parties) - len({*repeated, *one_class}) < 2:
        return whole, {}

    pool = without(whole, {*repeated, *one_class})
    outside = failing_labels(pool.parties, pool.agreement_among)
    pool = without(pool, outside)
    outside |= {p: _outsider(whole.agreement, p, Flag.REPEATED_ROWS) for p in repeated}
    return pool, outside | {p: one_class_outsider(pool.agreement, whole.rows[p]) for p in one_class}


def one_class_outsider(agreement: Agreement, rows: Tensor) -> Outsider:
    return Outsider(Flag.ONE_CLASS, agreement.real_with_one_class(rows), 0.0)


def failing_labels(parties: Sequence[int], measure: Callable[[list[int]], Agreement]) -> dict[int, Outsider]:
    """They go one at a time, worst first, since one bad party makes honest ones look bad too.

    If that leaves no majority, nothing shows which side is right, and all of them stay. `measure` gives the agreement
    among the parties at some positions in `parties`.
    """
    inside, failed = list(range(len(parties))), dict[int, Outsider]()
    while len(inside) > len(failed):
        agreement = measure(inside)
        if not agreement.doubtful.any():
            return failed
        worst = int(torch.where(agreement.doubtful, agreement.correlation, torch.inf).argmin())
        failed[parties[inside.pop(worst)]] = _outsider(agreement, worst, Flag.DOUBTFUL_LABELS)
    return {}


def _outsider(agreement: Agreement, party: int, flag: Flag) -> Outsider:
    z = float(agreement.z[party])
    return Outsider(Flag.CONTRARY_LABELS, 0.0, z) if z < CONTRARY_Z else Outsider(flag, float(agreement.real[party]), z)


def _where(mask: Tensor) -> list[int]:
    return mask.nonzero().flatten().tolist()
