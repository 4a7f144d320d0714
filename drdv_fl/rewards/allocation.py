"""From a valuation and a policy to money."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import checked_name
from drdv_fl.rewards.apportion import Tariff, rounded
from drdv_fl.rewards.bases import policy_parts
from drdv_fl.rewards.decisions import Units
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.rule.notebook import notebook_table
from drdv_fl.rule.valuation import Valuation

NOISELESS_BASES = frozenset({"equal", "rows"})


@dataclass(frozen=True)
class Allocation:
    """What each party is to be paid. It is a draft until a ledger holds its approval.

    Attributes
    ----------
    amounts : dict of Decimal
        Whole minor units. With `reserve`, they add up to the budget exactly.
    held : dict of Decimal
        The part of the reserve that is held for a decision on each party.
    dues : dict of Decimal
        What each party would get if nothing were held, shared out or corrected.
    intervals : dict of (Decimal, Decimal)
        The 95% interval of each amount. Empty unless pay follows the default rule.
    shares : dict of float
        Each party's share on the policy's basis, before base fee, floor, cap and absent parties' parts.
    shared : Decimal
        The sum that the shares are parts of, once those are allowed for.
    valuation : Valuation
        The scores, the flags, the weight of the evidence and the rehearsal stamp.
    checkpoints : dict of Valuation
        The valuations at the trained weights, by round.
    what_if : bool
        Whether the policy is another than the one that the parties signed.
    """

    amounts: dict[str, Decimal]
    held: dict[str, Decimal]
    dues: dict[str, Decimal]
    intervals: dict[str, tuple[Decimal, Decimal]]
    shares: dict[str, float]
    shared: Decimal
    valuation: Valuation
    policy: RewardPolicy
    period: str
    checkpoints: dict[int, Valuation] = field(default_factory=dict)
    what_if: bool = False

    @property
    def reserve(self) -> Decimal:
        """All of the budget that is not paid."""
        return self.policy.amount(self.policy.minor_units - sum(map(self.policy.units, self.amounts.values())))

    @property
    def units(self) -> Units:
        to_units = self.policy.units
        return Units(*({name: to_units(x) for name, x in money.items()} for money in (self.amounts, self.held)))

    def _repr_html_(self) -> str:
        columns: dict[str, Mapping[str, object]] = {
            "rows": self.valuation.rows,
            f"amount ({self.policy.currency})": {name: f"{amount:,}" for name, amount in self.amounts.items()},
            "95% interval": {name: f"{low:,.0f} to {high:,.0f}" for name, (low, high) in self.intervals.items()},
            "held": {name: f"{amount:,}" for name, amount in self.held.items()},
            "status": self.valuation.status,
        }
        stamps = ["Rehearsal."] * self.valuation.rehearsal + ["What-if."] * self.what_if
        return notebook_table(columns, " ".join([*stamps, f"Budget {self.policy.budget:,}, reserve {self.reserve:,}."]))


def allocate(
    valuation: Valuation, policy: RewardPolicy, *, period: str = "", checkpoints: Mapping[int, Valuation] | None = None
) -> Allocation:
    """Turn a valuation into money, in exact arithmetic.

    `period` labels the result. `checkpoints` are valuations of some of the parties at the trained weights, by round.
    """
    if period:
        checked_name(period, "period")
    later = dict(sorted((checkpoints or {}).items()))
    parts = policy_parts(policy.weights, valuation, later.values())
    paid = {name: part for name, part in parts.items() if part or valuation.shares[name]}
    absent = valuation.absent if policy.absent == "reserve" else ()
    spare = policy.minor_units - len(paid) * policy.least
    if spare < 0:
        policy.check_parties(len(paid))
    kept = min(policy.minor_units // (len(paid) + len(absent)), policy.most, spare // max(1, len(absent)))

    tariff = Tariff(policy.units(policy.base_fee), policy.least, policy.most)
    tariff = tariff.spending(policy.minor_units - kept * len(absent), paid.values())
    dues = rounded({name: tariff.due(part) for name, part in paid.items()})
    amounts = dict.fromkeys(parts, 0) | {
        name: _payable(valuation, policy, name, due, tariff, parts[name]) for name, due in dues.items()
    }
    held = {name: dues.get(name, 0) - amount for name, amount in amounts.items()} | dict.fromkeys(absent, kept)

    shares = {name: float(part * _unheld(valuation, name)) for name, part in parts.items()}
    decided = _decided(Units(amounts, held), valuation, policy, shares)

    def bound(name: str, share: float) -> int:
        """The amount if the default rule had given the party this share."""
        if not amounts[name]:
            return decided.amounts[name]
        part = parts[name] + policy.weights["drge"] * (Fraction(share) - Fraction(valuation.shares[name]))
        scale = Fraction(decided.amounts[name], amounts[name])
        return min(max(0, round(scale * (tariff.due(part) - held[name]))), policy.most)

    bounds = {
        name: [decided.amounts[name], *(bound(name, share) for share in valuation.intervals[name])]
        for name in parts
        if policy.weights.keys() - NOISELESS_BASES == {"drge"}
    }
    return Allocation(
        amounts={name: policy.amount(units) for name, units in decided.amounts.items()},
        held={name: policy.amount(units) for name, units in decided.held.items()},
        dues={name: policy.amount(amounts[name] + held[name]) for name in amounts},
        intervals={name: (policy.amount(min(units)), policy.amount(max(units))) for name, units in bounds.items()},
        shares=shares,
        shared=policy.amount(round(tariff.rate)),
        valuation=valuation,
        policy=policy,
        period=period,
        checkpoints=later,
    )


def _decided(units: Units, valuation: Valuation, policy: RewardPolicy, shares: Mapping[str, float]) -> Units:
    """With the decisions that the policy made in advance."""
    decisions = {name: policy.decision(valuation.flags[name]) for name, held in units.held.items() if held}
    released = [name for name, decision in decisions.items() if decision == "release"]
    shared = [name for name, decision in decisions.items() if decision == "share"]
    units = units.released(released)
    return units.shared_out(shared, shares, policy.most) if shared else units


def _payable(valuation: Valuation, policy: RewardPolicy, name: str, due: int, tariff: Tariff, part: Fraction) -> int:
    """The part of `due` that needs no decision."""
    if valuation.rule == 1 and Flag.DOUBTFUL_LABELS in valuation.flags[name]:
        # Such an entry paid for doubtful labels, and held only what ignores the labels. Its amounts must still verify.
        if policy.weights.keys() & NOISELESS_BASES:
            part = min(part, Fraction(valuation.shares[name]))
        due = min(due - tariff.base, math.ceil(tariff.rate * part))
    return round(due * _unheld(valuation, name))


def _unheld(valuation: Valuation, name: str) -> Fraction:
    """The part of a party's pay that no flag holds."""
    share = Fraction(valuation.shares[name])
    held = Fraction(valuation.held.get(name, 0.0))
    return share / (share + held) if held else Fraction(1)
