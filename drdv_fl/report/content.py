"""What every output says, worded once."""

import math
from dataclasses import dataclass
from decimal import Decimal

from drdv_fl.rewards.allocation import Allocation

REHEARSAL = "REHEARSAL: the keys and the secret come from a public seed. These amounts are not for payment."


@dataclass(frozen=True)
class Line:
    """One party's figures. The field names are the columns of payouts.csv."""

    party: str
    rows: int
    share: float
    amount: Decimal
    currency: str
    status: str
    reason: str
    deviation: float
    drge_gain: float
    gain_error: float
    agreement: float
    neutral_share: float
    evidence: float | None
    basis: str
    period: str
    mode: str


def lines(allocation: Allocation) -> list[Line]:
    """A line for every party, largest amount first."""
    v, policy = allocation.valuation, allocation.policy
    status, reasons = v.status, v.reasons
    return [
        Line(
            party=name,
            rows=v.rows[name],
            share=allocation.shares[name],
            amount=allocation.amounts[name],
            currency=policy.currency,
            status=status[name],
            reason=reasons[name],
            deviation=v.deviation[name],
            drge_gain=v.drge_gain[name],
            gain_error=v.gain_error[name],
            agreement=v.agreement[name],
            neutral_share=v.neutral_shares[name],
            evidence=v.evidence if policy.basis == "drge" else None,
            basis=policy.basis,
            period=allocation.period,
            mode="rehearsal" if v.rehearsal else "roster",
        )
        for name in sorted(allocation.amounts, key=lambda name: (-allocation.amounts[name], name))
    ]


def evidence_statement(allocation: Allocation) -> str:
    """How far the evidence carried the split, and how far it fell back to neutral."""
    if allocation.policy.basis == "deviation":
        return (
            "The whole budget is paid by plain model deviation, with no fallback to a neutral split. "
            "This rule also rewards data that harms the model."
        )
    v = allocation.valuation
    percent = round(100 * v.evidence)
    text = (
        f"Evidence carried {percent}% of the split, and {100 - percent}% fell back to the neutral split: equal "
        "pay, weighted by the chance that a party's labels are real."
    )
    if len(v.judges) < 2:
        return f"{text} Fewer than two parties had labels predictable enough to judge the others."
    if sum(map(math.isfinite, v.deviation.values())) == 2:
        return f"{text} With two parties, each has only the other as its judge, so no score can be checked."
    if v.evidence == 0:
        return f"{text} The {len(v.judges)} judges differ among themselves as much as the parties do."
    return text
