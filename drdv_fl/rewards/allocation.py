"""Splitting a budget into whole minor units."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from drdv_fl.contributions.valuation import Valuation
from drdv_fl.errors import InputError
from drdv_fl.rewards.policy import RewardPolicy


@dataclass(frozen=True)
class Allocation:
    """What each party is paid.

    Attributes
    ----------
    amounts, held : dict of Decimal
        What is paid, and what waits for approval because two parties share rows. They are whole minor units, and
        together add up to the budget exactly.
    intervals : dict of (Decimal, Decimal)
        The 95% interval of each amount. Empty on the deviation basis.
    shares : dict of float
        The shares that were paid on the policy's basis.
    valuation : Valuation
        The scores, the flags, the weight of the evidence and the rehearsal stamp.
    """

    amounts: dict[str, Decimal]
    held: dict[str, Decimal]
    intervals: dict[str, tuple[Decimal, Decimal]]
    shares: dict[str, float]
    valuation: Valuation
    policy: RewardPolicy
    period: str


def allocate(valuation: Valuation, policy: RewardPolicy, *, period: str = "") -> Allocation:
    """Turn a valuation's shares into money. `period` only labels the result."""
    waiting = {name: valuation.held.get(name, 0.0) for name in valuation.shares}
    earned = {name: share + waiting[name] for name, share in valuation.shares.items()}
    held_parts = {name: waiting[name] and waiting[name] / earned[name] for name in earned}
    shares, intervals = valuation.shares, valuation.intervals
    if policy.basis == "deviation":
        moved = {name: 0.0 if math.isnan(value) else value for name, value in valuation.deviation.items()}
        total = math.fsum(moved.values())
        earned = {name: value / total for name, value in moved.items()} if total else valuation.neutral_shares
        shares, intervals = {name: share * (1 - held_parts[name]) for name, share in earned.items()}, {}

    units = apportion(policy.minor_units, earned)
    held = {name: round(count * Fraction(held_parts[name])) for name, count in units.items()}
    paid = {name: count - held[name] for name, count in units.items()}

    def bounds(name: str) -> tuple[Decimal, Decimal]:
        low, high = (round(share * policy.minor_units) for share in intervals[name])
        return policy.amount(min(low, paid[name])), policy.amount(max(high, paid[name]))

    return Allocation(
        amounts={name: policy.amount(count) for name, count in paid.items()},
        held={name: policy.amount(count) for name, count in held.items()},
        intervals={name: bounds(name) for name in paid if name in intervals},
        shares=shares,
        valuation=valuation,
        policy=policy,
        period=period,
    )


def apportion(total: int, weights: Mapping[str, float]) -> dict[str, int]:
    """Split `total` by largest remainders, in exact arithmetic. Equal remainders go by name, not by order."""
    if not all(0 <= weight < math.inf for weight in weights.values()) or not any(weights.values()):
        raise InputError(f"Shares must be finite, not negative and not all zero, got {dict(weights)}.")
    whole = sum(map(Fraction, weights.values()))
    quotas = {name: total * Fraction(weights[name]) / whole for name in sorted(weights)}
    units = {name: math.floor(quota) for name, quota in quotas.items()}
    for name in sorted(quotas, key=lambda name: units[name] - quotas[name])[: total - sum(units.values())]:
        units[name] += 1
    return units
