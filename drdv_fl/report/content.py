"""What every output says, worded once."""

from dataclasses import dataclass
from decimal import Decimal

from drdv_fl.definitions.limits import NEXT_PATIENTS
from drdv_fl.ledger.snapshot import Snapshot
from drdv_fl.methods.registry import words_for
from drdv_fl.rewards.allocation import Allocation
from drdv_fl.rewards.terms import percent

REHEARSAL = "REHEARSAL: the keys and the secret come from a public seed. These amounts are not for payment."
# The basis "deviation" pays by the method's own score, so the method words it.
BASES = {
    "drge": "what each party's patients add to the shared model",
    "leave-one-out": "the rise in error when a party is left out",
    "shapley": "plain Shapley values",
    "banzhaf": "plain Banzhaf values",
    "equal": "an equal split",
    "rows": "the number of patients",
}
WEAK_EVIDENCE = 1 / 3  # below this, the labels are said to show too little signal
ALIKE_RATES = 0.1  # rates that differ by less than this are called alike


@dataclass(frozen=True)
class Line:
    """One party's figures. The field names are the columns of payouts.csv, which docs/outputs.md explains."""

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
    patients: int
    next_gain: float | None


def lines(allocation: Allocation) -> list[Line]:
    """A line for every party, largest amount first."""
    valuation = allocation.valuation
    policy = allocation.policy
    status = valuation.status
    reasons = valuation.reasons
    held_for_absent = sum(policy.units(allocation.held[name]) for name in valuation.absent)
    pot = policy.minor_units - held_for_absent
    valued_count = sum(map(bool, valuation.rows.values()))
    total_patients = sum(valuation.patients.values())
    return [
        Line(
            party=name,
            rows=valuation.rows[name],
            share=allocation.shares[name],
            amount=allocation.amounts[name],
            currency=policy.currency,
            status=status[name],
            reason=reasons[name],
            deviation=valuation.deviation[name],
            drge_gain=valuation.drge_gain[name],
            gain_error=valuation.gain_error[name],
            agreement=valuation.agreement[name],
            neutral_share=valuation.neutral_shares[name],
            evidence=valuation.evidence if "drge" in policy.weights else None,
            basis=policy.label,
            period=allocation.period,
            mode="rehearsal" if valuation.rehearsal else "roster",
            held=allocation.held[name],
            low=allocation.intervals[name][0] if allocation.intervals else None,
            high=allocation.intervals[name][1] if allocation.intervals else None,
            counted_rows=valuation.counted_rows[name],
            information=valuation.information[name],
            quality=valuation.quality[name],
            if_equal=policy.amount(pot * bool(valuation.rows[name]) // valued_count),
            if_by_rows=policy.amount(pot * valuation.patients[name] // total_patients),
            patients=valuation.patients[name],
            next_gain=valuation.next_gain.get(name),
        )
        for name in sorted(allocation.amounts, key=lambda name: (-allocation.amounts[name], name))
    ]


def _basis_words(allocation: Allocation) -> dict[str, str]:
    """Each basis in words that complete "Pay follows ..."."""
    words = BASES | {"deviation": words_for(allocation.valuation.method).score_basis}
    if allocation.valuation.rule == 1:
        words["drge"] = "rule 1, of size, label quality and gain"
    return words


def pay_follows(allocation: Allocation) -> str:
    """The policy's basis in words, or each of its pools with its percentage."""
    words = _basis_words(allocation)
    weights = allocation.policy.weights
    if len(weights) == 1:
        return words[allocation.policy.label]
    return "; ".join(f"{words[basis]} ({percent(part)})" for basis, part in weights.items())


def evidence_statement(allocation: Allocation) -> str:
    """Sentences on how much of the split follows the scores, and how much fell back to the neutral split."""
    valuation = allocation.valuation
    weights = allocation.policy.weights
    if "drge" not in weights:
        return _plain_basis_statement(allocation)
    carried = round(100 * valuation.evidence)
    pool = " by the default rule" if len(weights) > 1 else ""
    neutral = "equal pay for real labels" if valuation.rule == 1 else "the same rate for every party's information"
    text = f"Evidence carried {carried}% of the split{pool}. The other {100 - carried}% fell back to {neutral}."
    if valuation.evidence < WEAK_EVIDENCE:
        return f"{text} The labels show too little signal to tell the parties apart."
    rates = [valuation.quality[name] for name in valuation.judges]
    if valuation.rule > 1 and max(rates) - min(rates) < ALIKE_RATES:
        return f"{text} The {len(rates)} scored parties earn about the same rate, so pay follows their information."
    return text


def _plain_basis_statement(allocation: Allocation) -> str:
    weights = allocation.policy.weights
    words = _basis_words(allocation)
    named = " and ".join(words[basis] for basis in weights)
    text = f"Pay follows {named}, with no fallback to a neutral split. That is easier to game."
    warning = words_for(allocation.valuation.method).score_basis_warning
    return f"{text} {warning}" if warning and "deviation" in weights else text


def reserve_statements(allocation: Allocation) -> list[str]:
    """Sentences on who shares rows with whom, and on what is in reserve and why. Empty if there is nothing to say."""
    valuation = allocation.valuation
    policy = allocation.policy
    statements = []
    for name, others in valuation.overlaps.items():
        for other, rows in sorted(others.items()):
            if name < other:  # each pair is listed under both of its parties
                statements.append(f"{name} and {other} share about {rows:,} rows.")

    absent = sum(policy.units(allocation.held[name]) for name in valuation.absent)
    flagged = sum(map(policy.units, allocation.held.values())) - absent
    parts = {
        "is held for parties that could not be valued, in equal parts": absent,
        "is held until a person releases it to the flagged parties, or shares it among the others": flagged,
        "stays in reserve and is due to nobody": policy.units(allocation.reserve) - absent - flagged,
    }
    for why, units in parts.items():
        if units:
            statements.append(f"{policy.currency} {policy.amount(units):,} {why}.")
    return statements


def balance_statements(snapshot: Snapshot | None) -> list[str]:
    """A sentence on each return that the draft records, and on each party that has more or less than it earned."""
    if snapshot is None:
        return []
    amount = snapshot.draft.allocation.policy.amount
    statements = [f"{name} returned {amount(units):,}." for name, units in snapshot.draft.returned.items()]
    for name, balance in snapshot.balances.items():
        if balance.overpaid:
            statements.append(f"{name} was overpaid by {balance.overpaid:,}, which is deducted from its next payment.")
        if balance.owed:
            statements.append(f"{name} is owed {balance.owed:,}, to be paid as overpayments are set off or returned.")
    return statements


def drge_change(gain: float) -> str:
    """Words that complete "These patients would ..."."""
    return f"{'lower' if gain >= 0 else 'raise'} the DRGE by about {abs(gain):.2g}"


def outlook_statements(allocation: Allocation) -> list[str]:
    """A sentence on where more patients would help most and least, if that is known."""
    gains = allocation.valuation.next_gain
    if len(gains) < 2:
        return []
    least, *_, most = sorted(gains, key=gains.__getitem__)
    return [
        f"At a rough estimate, {NEXT_PATIENTS} more patients would help most at {most}, where they would "
        f"{drge_change(gains[most])}, and least at {least}, where they would {drge_change(gains[least])}."
    ]


def lacking_statements(allocation: Allocation) -> list[str]:
    """A sentence on each party whose table lacks columns of the schema."""
    return [
        f"The table of {name} lacks these columns, which count as missing: {', '.join(columns)}."
        for name, columns in allocation.valuation.lacking.items()
    ]


def state(allocation: Allocation, snapshot: Snapshot | None) -> str:
    """One of "what-if", "approved" and "draft". `snapshot` is None for an allocation that is in no ledger."""
    if allocation.what_if:
        return "what-if"
    return "approved" if snapshot and snapshot.approval else "draft"


def stamps(allocation: Allocation, snapshot: Snapshot | None) -> list[str]:
    """The notices that come before any amount: whether it is a rehearsal, and whether it is approved."""
    if allocation.what_if:
        text = "WHAT-IF DRAFT: the parties did not sign this policy. These amounts are not for payment."
    elif snapshot is None:
        text = "DRAFT: these amounts are in no ledger, and nobody has approved them."
    elif snapshot.approval is None:
        text = f"DRAFT: ledger entry {snapshot.entry.number} is not to be paid until a person approves it."
        if snapshot.changes:
            text += f" Entry {snapshot.changes} approved this period already, so it pays only the difference."
    else:
        entry = snapshot.entry
        text = f"APPROVED by {snapshot.approval.approvers} on {entry.time[:10]}, as ledger entry {entry.number}."
    return [REHEARSAL, text] if allocation.valuation.rehearsal else [text]
