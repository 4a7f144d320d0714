"""Each party's exact part of the pot on a policy's bases."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from drdv_fl.definitions.errors import InputError
from drdv_fl.rule.valuation import Valuation

Parts = dict[str, Fraction]


def policy_parts(weights: Mapping[str, Fraction], valuation: Valuation, checkpoints: Iterable[Valuation]) -> Parts:
    """Each party's part of the pot before anything is held, as the mean over all the valuations.

    Parameters
    ----------
    weights : mapping of Fraction
        The part of the pot that goes by each basis.
    valuation : Valuation
        The one before training, which has every party.
    checkpoints : iterable of Valuation
        Those at the trained weights. Each only redivides what its own parties had between them in `valuation`, so a
        party that stays out neither gains nor loses.

    Returns
    -------
    dict of Fraction
        By name. The parts add up to exactly 1.
    """
    first = _pooled(weights, valuation)
    splits = [first]
    for checkpoint in checkpoints:
        pooled = _pooled(weights, checkpoint)
        later = {name: part for name, part in pooled.items() if _takes_part(name, checkpoint, valuation)}
        if any(later.values()):
            together = sum(first[name] for name in later)
            redivided = {name: together * part for name, part in _normalised(later).items()}
            splits.append(first | redivided)
    return _weighted_sum([(Fraction(1, len(splits)), split) for split in splits])


def _takes_part(name: str, checkpoint: Valuation, first: Valuation) -> bool:
    """A party that has money held at a checkpoint counts as staying out, except in the entries that rule 1 wrote."""
    if not checkpoint.rows[name] or name not in first.judges:
        return False
    return checkpoint.rule == 1 or not checkpoint.held[name]


def _pooled(weights: Mapping[str, Fraction], valuation: Valuation) -> Parts:
    return _weighted_sum([(weight, _on_basis(basis, valuation)) for basis, weight in weights.items()])


def _weighted_sum(splits: Sequence[tuple[Fraction, Parts]]) -> Parts:
    """The sum of several splits among the same parties, each times its weight."""
    totals: Parts = {}
    for weight, parts in splits:
        for name, part in parts.items():
            totals[name] = totals.get(name, 0) + weight * part
    return totals


def _on_basis(basis: str, valuation: Valuation) -> Parts:
    """In proportion to the positive scores, or the neutral split if there is none.

    A party that was set aside has no score, and keeps the part that is held for it.
    """
    default = _default_parts(valuation)
    if basis == "drge":
        return default
    scores = _scores(basis, valuation, default)
    set_aside = {name: default[name] for name in default if math.isnan(scores[name]) and not valuation.shares[name]}
    if not any(scores[name] > 0 for name in default):
        scores = valuation.neutral_shares
    positive = {name: Fraction(scores[name] if scores[name] > 0 else 0) for name in default if name not in set_aside}
    others = _normalised(positive)
    rest = 1 - sum(set_aside.values())
    return {name: set_aside[name] if name in set_aside else rest * others[name] for name in default}


def _default_parts(valuation: Valuation) -> Parts:
    """The default rule's shares, before any of them is held."""
    paid = valuation.shares
    held = {name: valuation.held.get(name, 0.0) for name in paid}
    figures = [*paid.values(), *held.values()]
    if not all(0 <= figure < math.inf for figure in figures) or not any(figures):
        raise InputError(f"Shares must be finite, not negative and not all zero, got {valuation.shares!r:.200}.")
    return _normalised({name: Fraction(paid[name]) + Fraction(held[name]) for name in sorted(paid)})


def _scores(basis: str, valuation: Valuation, default: Parts) -> Mapping[str, float]:
    if basis == "equal":
        return {name: float(part > 0) for name, part in default.items()}
    if basis == "rows":
        return {name: float(valuation.patients[name] * (part > 0)) for name, part in default.items()}
    scores: Mapping[str, float] = getattr(valuation, basis.replace("-", "_"))
    return scores


def _normalised(scores: Parts) -> Parts:
    total = sum(scores.values())
    return {name: score / total for name, score in scores.items()}
