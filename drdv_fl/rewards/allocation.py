"""From a valuation and a policy to money."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import checked_name
from drdv_fl.rewards.apportion import PayFormula, round_by_largest_remainder
from drdv_fl.rewards.bases import Parts, policy_parts
from drdv_fl.rewards.decisions import Units
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.rule.notebook import notebook_table
from drdv_fl.rule.valuation import Valuation

# These bases use no score, so another sample of patients would not move them.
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
    policy : RewardPolicy
        The terms that were applied. Every amount is in its currency.
    period : str
        The name of the period that is paid for. It may be empty.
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
        paid = sum(map(self.policy.units, self.amounts.values()))
        return self.policy.amount(self.policy.minor_units - paid)

    @property
    def units(self) -> Units:
        """`amounts` and `held` in minor units."""
        amounts = {name: self.policy.units(amount) for name, amount in self.amounts.items()}
        held = {name: self.policy.units(amount) for name, amount in self.held.items()}
        return Units(amounts, held)

    def _repr_html_(self) -> str:
        columns: dict[str, Mapping[str, object]] = {
            "patients": self.valuation.patients,
            "rows": self.valuation.rows,
            f"amount ({self.policy.currency})": {name: f"{amount:,}" for name, amount in self.amounts.items()},
            "95% interval": {name: f"{low:,.0f} to {high:,.0f}" for name, (low, high) in self.intervals.items()},
            "held": {name: f"{amount:,}" for name, amount in self.held.items()},
            "status": self.valuation.status,
        }
        caption = f"Budget {self.policy.budget:,}, reserve {self.reserve:,}."
        if self.what_if:
            caption = f"What-if. {caption}"
        if self.valuation.rehearsal:
            caption = f"Rehearsal. {caption}"
        return notebook_table(columns, caption)


def allocate(
    valuation: Valuation, policy: RewardPolicy, *, period: str = "", checkpoints: Mapping[int, Valuation] | None = None
) -> Allocation:
    """Turn a valuation into money, in exact arithmetic. docs/policy.md lists the steps.

    Parameters
    ----------
    valuation : Valuation
        The parties' shares and flags, from before training.
    policy : RewardPolicy
        The budget and its terms.
    period : str
        A name for the period that is paid for, such as "2027".
    checkpoints : mapping of Valuation, or None
        By round, valuations of some of the parties at the trained weights.

    Returns
    -------
    Allocation
        A draft, whose amounts and reserve add up to the budget exactly.

    Raises
    ------
    InputError
        If the parties' floors or base fees pass the budget, or the shares cannot be used.
    """
    if period:
        checked_name(period, "period")
    later = dict(sorted((checkpoints or {}).items()))
    parts = policy_parts(policy.weights, valuation, later.values())
    paid_parts = {name: part for name, part in parts.items() if part or valuation.shares[name]}

    absent = valuation.absent if policy.absent == "reserve" else ()
    held_per_absent = _held_per_absent(policy, len(paid_parts), len(absent))
    pot = policy.minor_units - held_per_absent * len(absent)

    formula = PayFormula(policy.units(policy.base_fee), policy.least, policy.most).solved_for(pot, paid_parts.values())
    dues = round_by_largest_remainder({name: formula.due(part) for name, part in paid_parts.items()})

    amounts = dict.fromkeys(parts, 0)
    for name, due in dues.items():
        amounts[name] = _payable(valuation, policy, name, due, formula, parts[name])
    held = {name: dues.get(name, 0) - amount for name, amount in amounts.items()}
    held |= dict.fromkeys(absent, held_per_absent)
    undecided = Units(amounts, held)

    shares = {name: float(part * _fraction_not_held(valuation, name)) for name, part in parts.items()}
    decided = _with_policy_decisions(undecided, valuation, policy, shares)
    return Allocation(
        amounts={name: policy.amount(units) for name, units in decided.amounts.items()},
        held={name: policy.amount(units) for name, units in decided.held.items()},
        dues={name: policy.amount(amounts[name] + held[name]) for name in amounts},
        intervals=_intervals(valuation, policy, parts, formula, undecided, decided),
        shares=shares,
        shared=policy.amount(round(formula.rate)),
        valuation=valuation,
        policy=policy,
        period=period,
        checkpoints=later,
    )


def _held_per_absent(policy: RewardPolicy, paid_count: int, absent_count: int) -> int:
    """An equal part of the budget in minor units, or less where the cap or the other parties' floors demand it."""
    above_floors = policy.minor_units - paid_count * policy.least
    if above_floors < 0:
        policy.check_parties(paid_count)  # raises, with the figures
    equal_part = policy.minor_units // (paid_count + absent_count)
    affordable = above_floors // max(1, absent_count)
    return min(equal_part, policy.most, affordable)


def _payable(
    valuation: Valuation, policy: RewardPolicy, name: str, due: int, formula: PayFormula, part: Fraction
) -> int:
    """The minor units of `due` that need no decision."""
    if valuation.rule == 1 and Flag.DOUBTFUL_LABELS in valuation.flags[name]:
        # Such an entry paid for doubtful labels, and held only what ignores the labels. Its amounts must still verify.
        if policy.weights.keys() & NOISELESS_BASES:
            part = min(part, Fraction(valuation.shares[name]))
        due = min(due - formula.base_fee, math.ceil(formula.rate * part))
    return round(due * _fraction_not_held(valuation, name))


def _fraction_not_held(valuation: Valuation, name: str) -> Fraction:
    """The part of a party's pay that no flag holds."""
    share = Fraction(valuation.shares[name])
    held = Fraction(valuation.held.get(name, 0.0))
    return share / (share + held) if held else Fraction(1)


def _with_policy_decisions(
    units: Units, valuation: Valuation, policy: RewardPolicy, shares: Mapping[str, float]
) -> Units:
    """The figures after held money is released or shared out, where the policy has decided that in advance."""
    decisions = {name: policy.decision(valuation.flags[name]) for name, held in units.held.items() if held}
    released = [name for name, decision in decisions.items() if decision == "release"]
    shared = [name for name, decision in decisions.items() if decision == "share"]
    units = units.released(released)
    return units.shared_out(shared, shares, policy.most) if shared else units


def _intervals(
    valuation: Valuation, policy: RewardPolicy, parts: Parts, formula: PayFormula, undecided: Units, decided: Units
) -> dict[str, tuple[Decimal, Decimal]]:
    """Each amount's 95% interval: what the party would get at the two ends of its share's interval.

    Only the default rule's shares have intervals, so there are none if pay follows any other score.
    """
    weights = policy.weights
    if weights.keys() - NOISELESS_BASES != {"drge"}:
        return {}
    cap = policy.most

    def amount_at(name: str, share: float) -> int:
        if not undecided.amounts[name]:
            return decided.amounts[name]
        shift = Fraction(share) - Fraction(valuation.shares[name])
        payable = formula.due(parts[name] + weights["drge"] * shift) - undecided.held[name]
        # What the policy released or shared out is taken to grow in step with the amount.
        scale = Fraction(decided.amounts[name], undecided.amounts[name])
        return min(max(0, round(scale * payable)), cap)

    intervals = {}
    for name in parts:
        ends = [amount_at(name, share) for share in valuation.intervals[name]]
        covered = [decided.amounts[name], *ends]
        intervals[name] = (policy.amount(min(covered)), policy.amount(max(covered)))
    return intervals
