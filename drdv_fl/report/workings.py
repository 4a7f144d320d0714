"""How one party's amount comes about."""

from decimal import Decimal

from drdv_fl.rewards.allocation import Allocation
from drdv_fl.rule.valuation import Valuation

NORMAL_95 = 1.96


def workings(allocation: Allocation, name: str, *, corrected: bool) -> list[tuple[str, Decimal]]:
    """The lines that add up to a party's amount, each in words and in money. Lines of 0 are left out."""
    v, policy = allocation.valuation, allocation.policy
    due = policy.units(allocation.dues[name])
    held = policy.units(allocation.held[name])
    base = policy.units(policy.base_fee) if due and v.rows[name] else 0
    limit = {policy.floor: ", raised to the floor", policy.cap: ", kept to the cap"}.get(allocation.dues[name], "")
    steps = {"Base fee": base}
    if not v.rows[name]:
        steps["An equal part, since your data could not be valued"] = due
    elif v.rule == 1 or list(policy.weights) != ["drge"]:
        steps[f"Your share{limit}"] = due - base
    elif name not in v.judges:
        steps[f"Your information at the common rate{limit}"] = due - base
    else:
        common = round(policy.units(allocation.shared) * v.neutral_shares[name])
        steps["Your information at the common rate"] = common
        steps[f"More or less for what your patients added{limit}"] = due - base - common
    steps["Held for a decision"] = -held
    settled = "Corrected by hand" if corrected else "Held money that the policy releases or shares out"
    steps[settled] = policy.units(allocation.amounts[name]) - (due - held)
    return [(words, policy.amount(units)) for words, units in steps.items() if units]


def measured_rates(valuation: Valuation) -> dict[str, tuple[float, float]]:
    """Each party's value for its information, over the common rate, and the 95% margin of that.

    A party with nothing to measure is left out, and so are all if their values are no more than noise.
    """
    v = valuation
    measured = [name for name in v.judges if v.gain_error[name] > 0] if v.rule > 1 and v.evidence else []
    counted = {name: v.information[name] * v.counted_rows[name] / v.rows[name] for name in measured}
    common = sum(v.drge_gain[name] for name in measured) / (sum(counted.values()) or 1)
    return {
        name: (v.drge_gain[name] / (common * information), NORMAL_95 * v.gain_error[name] / (common * information))
        for name, information in counted.items()
    }
