"""How one party's amount comes about."""

from decimal import Decimal
from typing import NamedTuple

from drdv_fl.rewards.allocation import Allocation
from drdv_fl.rule.valuation import Valuation

NORMAL_95 = 1.96  # 95% of a normal distribution lies within this many standard deviations of its mean


class MeasuredRate(NamedTuple):
    """A party's gain for its information, where 1 is the common rate, and the 95% margin of that."""

    rate: float
    margin: float


def workings(allocation: Allocation, name: str, *, corrected: bool) -> list[tuple[str, Decimal]]:
    """The lines that add up to a party's amount, each as a label and an amount. Lines of 0 are left out.

    `corrected` says whether a person has changed this party's amount.
    """
    valuation = allocation.valuation
    policy = allocation.policy
    due = policy.units(allocation.dues[name])
    held = policy.units(allocation.held[name])
    base = policy.units(policy.base_fee) if due and valuation.rows[name] else 0
    limit_notes = {policy.floor: ", raised to the floor", policy.cap: ", kept to the cap"}
    limit = limit_notes.get(allocation.dues[name], "")
    steps = {"Base fee": base}
    if not valuation.rows[name]:
        steps["An equal part, since your data could not be valued"] = due
    elif valuation.rule == 1 or list(policy.weights) != ["drge"]:
        steps[f"Your share{limit}"] = due - base
    elif name not in valuation.judges:
        steps[f"Your information at the common rate{limit}"] = due - base
    else:
        common = round(policy.units(allocation.shared) * valuation.neutral_shares[name])
        steps["Your information at the common rate"] = common
        steps[f"More or less for what your patients added{limit}"] = due - base - common
    steps["Held for a decision"] = -held
    settled = "Corrected by hand" if corrected else "Held money that the policy releases or shares out"
    steps[settled] = policy.units(allocation.amounts[name]) - (due - held)
    return [(label, policy.amount(units)) for label, units in steps.items() if units]


def measured_rates(valuation: Valuation) -> dict[str, MeasuredRate]:
    """Each party's rate as it was measured, before the rule draws it towards 1 (docs/method.md, "Weak evidence").

    The rate is the party's gain over the gain that its information would bring at the common rate. A party with
    nothing to measure is left out, and so are all if their gains are no more than noise.
    """
    if valuation.rule == 1 or not valuation.evidence:
        return {}
    measured = [name for name in valuation.judges if valuation.gain_error[name] > 0]
    # Repeated rows bring no gain, so only the information in the distinct ones counts.
    information = {
        name: valuation.information[name] * valuation.counted_rows[name] / valuation.patients[name] for name in measured
    }
    total_gain = sum(valuation.drge_gain[name] for name in measured)
    common_rate = total_gain / (sum(information.values()) or 1)
    rates = {}
    for name in measured:
        expected_gain = common_rate * information[name]
        rate = valuation.drge_gain[name] / expected_gain
        margin = NORMAL_95 * valuation.gain_error[name] / expected_gain
        rates[name] = MeasuredRate(rate, margin)
    return rates
