"""What every output says, worded once."""

from dataclasses import dataclass
from decimal import Decimal

from drdv_fl.ledger.standing import Standing
from drdv_fl.rewards.allocation import Allocation

REHEARSAL = "REHEARSAL: the keys and the secret come from a public seed. These amounts are not for payment."
BASES = {
    "drge": "what each party's patients add to the shared model",
    "deviation": "plain model deviation",
    "leave-one-out": "the rise in error when a party is left out",
    "shapley": "plain Shapley values",
    "banzhaf": "plain Banzhaf values",
    "equal": "an equal split",
    "rows": "row counts",
}
# What a valuation's `deviation` holds under each method.
SCORE_NAMES = {"deviation": "Deviation", "data-oob": "Data-OOB value"}
WEAK_EVIDENCE = 1 / 3
ALIKE_RATES = 0.1  # rates that differ by less than this are called alike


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
    information: float
    quality: float
    if_equal: Decimal
    if_by_rows: Decimal


def lines(allocation: Allocation) -> list[Line]:
    """A line for every party, largest amount first."""
    v, policy = allocation.valuation, allocation.policy
    status, reasons = v.status, v.reasons
    pot = policy.minor_units - sum(policy.units(allocation.held[name]) for name in v.absent)
    valued, rows = sum(map(bool, v.rows.values())), sum(v.rows.values())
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
            evidence=v.evidence if "drge" in policy.weights else None,
            basis=policy.label,
            period=allocation.period,
            mode="rehearsal" if v.rehearsal else "roster",
            held=allocation.held[name],
            low=allocation.intervals[name][0] if allocation.intervals else None,
            high=allocation.intervals[name][1] if allocation.intervals else None,
            counted_rows=v.counted_rows[name],
            information=v.information[name],
            quality=v.quality[name],
            if_equal=policy.amount(pot * bool(v.rows[name]) // valued),
            if_by_rows=policy.amount(pot * v.rows[name] // rows),
        )
        for name in sorted(allocation.amounts, key=lambda name: (-allocation.amounts[name], name))
    ]


def bases(allocation: Allocation) -> dict[str, str]:
    """Each basis in words."""
    words = dict(BASES)
    if allocation.valuation.method == "data-oob":
        words["deviation"] = "plain Data-OOB values"
    if allocation.valuation.rule == 1:
        words["drge"] = "rule 1, of size, label quality and gain"
    return words


def evidence_statement(allocation: Allocation) -> str:
    """How far the evidence carried the split, and how far it fell back to neutral."""
    weights = allocation.policy.weights
    if "drge" not in weights:
        named = " and ".join(bases(allocation)[basis] for basis in weights)
        harm = " Deviation also rewards data that harms the model." * (BASES["deviation"] in named)
        return f"Pay follows {named}, with no fallback to a neutral split. That is easier to game.{harm}"
    v = allocation.valuation
    percent = round(100 * v.evidence)
    pool = " by the default rule" * (len(weights) > 1)
    neutral = "equal pay for real labels" if v.rule == 1 else "the same rate for every party's information"
    text = f"Evidence carried {percent}% of the split{pool}. The other {100 - percent}% fell back to {neutral}."
    if v.evidence < WEAK_EVIDENCE:
        return f"{text} The labels show too little signal to tell the parties apart."
    rates = [v.quality[name] for name in v.judges]
    if v.rule > 1 and max(rates) - min(rates) < ALIKE_RATES:
        return f"{text} The {len(rates)} scored parties earn about the same rate, so pay follows their information."
    return text


def reserve_statements(allocation: Allocation) -> list[str]:
    """What is in reserve and why, and who shares rows with whom. Empty if there is nothing to say."""
    v, policy = allocation.valuation, allocation.policy
    statements = [
        f"{name} and {other} share about {rows:,} rows."
        for name, others in v.overlaps.items()
        for other, rows in sorted(others.items())
        if name < other
    ]
    absent = sum(policy.units(allocation.held[name]) for name in v.absent)
    flagged = sum(map(policy.units, allocation.held.values())) - absent
    parts = {
        "is held for parties that could not be valued, in equal parts": absent,
        "is held until a person releases it to the flagged parties, or shares it among the others": flagged,
        "stays in reserve and is due to nobody": policy.units(allocation.reserve) - absent - flagged,
    }
    return statements + [f"{policy.currency} {policy.amount(units):,} {why}." for why, units in parts.items() if units]


def state(allocation: Allocation, standing: Standing | None) -> str:
    return "what-if" if allocation.what_if else "approved" if standing and standing.approval else "draft"


def stamps(allocation: Allocation, standing: Standing | None) -> list[str]:
    """What a reader must know before any amount."""
    if allocation.what_if:
        text = "WHAT-IF DRAFT: the parties did not sign this policy. These amounts are not for payment."
    elif standing is None:
        text = "DRAFT: these amounts are in no ledger, and nobody has approved them."
    elif standing.approval is None:
        text = f"DRAFT: ledger entry {standing.entry.number} is not to be paid until a person approves it."
    else:
        entry = standing.entry
        text = f"APPROVED by {standing.approval.by} on {entry.time[:10]}, as ledger entry {entry.number}."
    return [REHEARSAL] * allocation.valuation.rehearsal + [text]
