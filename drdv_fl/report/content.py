"""What every output says, worded once."""

from dataclasses import dataclass
from decimal import Decimal

from drdv_fl.rewards.allocation import Allocation

REHEARSAL = "REHEARSAL: the keys and the secret come from a public seed. These amounts are not for payment."
WEAK_EVIDENCE = 1 / 3
APART_BY_CHANCE = 0.1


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
    held: Decimal
    low: Decimal | None
    high: Decimal | None
    counted_rows: float
    size: float
    quality: float
    bonus: float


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
            held=allocation.held[name],
            low=allocation.intervals[name][0] if allocation.intervals else None,
            high=allocation.intervals[name][1] if allocation.intervals else None,
            counted_rows=v.counted_rows[name],
            size=v.size[name],
            quality=v.quality[name],
            bonus=v.bonus[name],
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
    if v.evidence < WEAK_EVIDENCE:
        return f"{text} The labels show too little signal to tell the parties apart."
    apart = [name for name in v.judges if not v.intervals[name][0] <= v.neutral_shares[name] <= v.intervals[name][1]]
    if len(apart) <= APART_BY_CHANCE * len(v.judges):
        return f"{text} The data cannot tell the {len(v.judges)} scored parties apart: they differ by about the noise."
    return text


def overlap_statements(allocation: Allocation) -> list[str]:
    """Who shares rows with whom, and how much money waits for that. Empty if nobody does."""
    pairs = [
        f"{name} and {other} share about {rows:,} rows."
        for name, others in allocation.valuation.overlaps.items()
        for other, rows in sorted(others.items())
        if name < other
    ]
    held = f"{allocation.policy.currency} {sum(allocation.held.values()):,}"
    return pairs and [*pairs, f"{held} is held until a person decides whose rows they are. It is in no amount."]
