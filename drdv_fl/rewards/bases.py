"""Each party's exact part of the pot on a policy's bases."""

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction

from drdv_fl.definitions.errors import InputError
from drdv_fl.rule.valuation import Valuation

Parts = dict[str, Fraction]


def earned(valuation: Valuation) -> Parts:
    """The default rule's shares, before any of them is held."""
    shares = {name: (share, valuation.held.get(name, 0.0)) for name, share in sorted(valuation.shares.items())}
    if not all(0 <= part < math.inf for pair in shares.values() for part in pair) or not any(map(any, shares.values())):
        raise InputError(f"Shares must be finite, not negative and not all zero, got {valuation.shares!r:.200}.")
    return _normalised({name: Fraction(share) + Fraction(held) for name, (share, held) in shares.items()})


def policy_parts(weights: Mapping[str, Fraction], valuation: Valuation, checkpoints: Iterable[Valuation]) -> Parts:
    """The parts by the pools' `weights`, averaged over the first valuation and those at the trained weights.

    A checkpoint only redivides what its parties had between them, so a party that stays out neither gains nor loses.
    One that has money held there counts as staying out, except in the entries that rule 1 wrote.
    """
    first = _pooled(weights, valuation)
    splits = [first]
    for checkpoint in checkpoints:
        later = {
            name: part
            for name, part in _pooled(weights, checkpoint).items()
            if checkpoint.rows[name]
            and name in valuation.judges
            and (checkpoint.rule == 1 or not checkpoint.held[name])
        }
        together = sum(first[name] for name in later)
        if any(later.values()):
            splits.append(first | {name: together * part for name, part in _normalised(later).items()})
    return {name: sum((split[name] for split in splits), Fraction()) / len(splits) for name in first}


def _pooled(weights: Mapping[str, Fraction], valuation: Valuation) -> Parts:
    pools = [(weight, _on_basis(basis, valuation)) for basis, weight in weights.items()]
    return {name: sum((weight * parts[name] for weight, parts in pools), Fraction()) for name in pools[0][1]}


def _on_basis(basis: str, valuation: Valuation) -> Parts:
    """In proportion to the positive scores, or the neutral split if there is none.

    A party that was set aside has no score, and keeps the part that is held for it.
    """
    default = earned(valuation)
    if basis == "drge":
        return default
    scores = _scores(basis, valuation, default)
    kept = {name: default[name] for name in default if math.isnan(scores[name]) and not valuation.shares[name]}
    if not any(scores[name] > 0 for name in default):
        scores = valuation.neutral_shares
    others = _normalised({name: Fraction(scores[name] if scores[name] > 0 else 0) for name in default.keys() - kept})
    rest = 1 - sum(kept.values())
    return {name: kept[name] if name in kept else rest * others[name] for name in default}


def _scores(basis: str, valuation: Valuation, default: Parts) -> Mapping[str, float]:
    if basis == "equal":
        return {name: float(part > 0) for name, part in default.items()}
    if basis == "rows":
        return {name: float(valuation.rows[name] * (part > 0)) for name, part in default.items()}
    scores: Mapping[str, float] = getattr(valuation, basis.replace("-", "_"))
    return scores


def _normalised(scores: Parts) -> Parts:
    total = sum(scores.values())
    return {name: score / total for name, score in scores.items()}
