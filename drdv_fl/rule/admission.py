"""The checks on replies that every method makes before it measures anything."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from statistics import median_high, median_low

from drdv_fl.definitions.errors import ConsortiumError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.rule_constants import RULE


def require_two(usable: Collection[str], flagged: Mapping[str, Flag]) -> None:
    if len(usable) < 2:
        lines = [f"\n  {name!r}: {flag}. {flag.reason}" for name, flag in sorted(flagged.items())]
        raise ConsortiumError(
            f"A valuation needs at least two usable parties, got {len(usable)} of {len(usable) + len(flagged)}."
            + "".join(lines)
        )


def misfits(kinds: Mapping[str, Hashable]) -> dict[str, Flag]:
    """The parties outside the largest group whose replies were made the same way."""
    ranked = Counter(kinds.values()).most_common()
    if len(ranked) < 2:
        return {}
    groups = [sorted(name for name in kinds if kinds[name] == kind) for kind, _ in ranked]
    if len(groups[0]) == len(groups[1]):
        raise ConsortiumError(
            f"The parties used different models, secrets, tasks or feature sizes, and no group is the largest: "
            f"{sorted(groups)}. A model instance must have the same weights at every party; a factory always does."
        )
    return {name: Flag.MISMATCH for group in groups[1:] for name in group}


def outlying_labels(spreads: Mapping[str, float]) -> dict[str, Flag]:
    """From the standard deviation of each party's regression labels, those that are constant or far from the rest."""
    varying = [spread for spread in spreads.values() if spread] or [1.0]
    low = median_low(varying) / RULE.max_label_ratio
    high = median_high(varying) * RULE.max_label_ratio
    return {
        name: Flag.OUTLYING_LABELS if spread else Flag.CONSTANT_LABELS
        for name, spread in spreads.items()
        if not low <= spread <= high
    }
