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
    amounts : dict of Decimal
        Whole minor units, which add up to the budget exactly.
    shares : dict of float
        The shares that were paid on the policy's basis.
    valuation : Valuation
        The scores, the flags, the weight of the evidence and the rehearsal stamp.
    """

    amounts: dict[str, Decimal]
    shares: dict[str, float]
    valuation: Valuation
    policy: RewardPolicy
    period: str


def allocate(valuation: Valuation, policy: RewardPolicy, *, period: str = "") -> Allocation:
    """Turn a valuation's shares into money. `period` only labels the result."""
    shares = valuation.shares
    if policy.basis == "deviation":
        moved = {name: 0.0 if math.isnan(value) else value for name, value in valuation.deviation.items()}
        total = math.fsum(moved.values())
        shares = {name: value / total for name, value in moved.items()} if total else valuation.neutral_shares
    units = apportion(policy.minor_units, shares)
    return Allocation({name: policy.amount(count) for name, count in units.items()}, shares, valuation, policy, period)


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
