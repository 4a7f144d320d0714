"""Deciding which parties are scored against each other. Those left out move nobody else's share."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.contributions.agreement import CONTRARY_Z, Agreement, measure_agreement
from drdv_fl.contributions.echoes import Echoes, find_echoes
from drdv_fl.contributions.moments import Moments
from drdv_fl.contributions.ridge import principal_axes
from drdv_fl.contributions.specialists import specialism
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


@dataclass(frozen=True)
class Outsider:
    flag: Flag
    real: float  # its pay, as a part of the smallest in the pool
    z: float


def gather_pool(everyone: Moments, parties: Sequence[int]) -> Pool:
    moments = everyone.select(parties).centred()
    voted = torch.tensordot(moments.votes / moments.rows, moments.gram, dims=1)
    values, axes = principal_axes(voted, round(float(moments.rows.sum())))
    echoes = find_echoes(moments, values, axes)
    # An eigenvector's sign is arbitrary. Fixing it makes the resampling independent of the blinding.
    axes = axes[:, :AXES]
    axes = axes * torch.where(moments.gram[0, -1] @ axes < 0, -1, 1)
    condensed = moments.condensed(axes).weighted(echoes.discount).centred()
    return Pool(list(parties), condensed, moments.rows.clone(), echoes)


def screen(pool: Pool, features: int) -> dict[int, Outsider]:
    """The parties of `pool` that cannot be scored with the others.

    Those whose labels fail go one at a time, worst first, since one bad party makes honest ones look bad too. If
    that leaves no majority, nothing shows which side is right, and all of them stay.
    """
    first, repeats = measure_agreement(pool.moments), pool.echoes.repeats
    # Only a party with many more distinct rows than features can look repeated through its fine detail.
    repeated = (repeats > MAX_REPEATS * repeats.median()) & (pool.rows / repeats < 2 * features)
    one_class = (pool.moments.balance == 0) & (specialism(pool.moments) == 0)
    unfit = {p: _outsider(first, p, Flag.REPEATED_ROWS) for p in _where(repeated)}
    unfit |= {p: _outsider(first, p, Flag.ONE_CLASS) for p in _where(one_class)}
    inside = [p for p in range(len(repeats)) if p not in unfit]
    if len(inside) < 2:
        return {}

    failed: dict[int, Outsider] = {}
    while len(inside) > len(failed):
        moments = pool.moments.select(inside)
        agreement = measure_agreement(moments) if unfit or failed else first
        failing = (moments.balance > 0) & agreement.doubtful
        if not failing.any():
            return unfit | failed
        worst = int(torch.where(failing, agreement.correlation, torch.inf).argmin())
        failed[inside.pop(worst)] = _outsider(agreement, worst, Flag.DOUBTFUL_LABELS)
    return unfit


def _outsider(agreement: Agreement, party: int, flag: Flag) -> Outsider:
    z = float(agreement.z[party])
    return Outsider(Flag.CONTRARY_LABELS, 0.0, z) if z < CONTRARY_Z else Outsider(flag, float(agreement.real[party]), z)


def _where(mask: Tensor) -> list[int]:
    return mask.nonzero().flatten().tolist()
