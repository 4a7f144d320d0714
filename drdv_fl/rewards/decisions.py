"""Settling held money, by releasing it to its party or by sharing it among the others."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction

from drdv_fl.rewards.apportion import rounded


@dataclass(frozen=True)
class Units:
    """Each party's amount, and what is held for it, in minor units."""

    amounts: dict[str, int]
    held: dict[str, int]

    def released(self, names: Collection[str]) -> "Units":
        amounts = self.amounts | {name: self.amounts[name] + self.held[name] for name in names}
        return Units(amounts, self.held | dict.fromkeys(names, 0))

    def shared_out(self, names: Collection[str], shares: Mapping[str, float], most: int) -> "Units":
        """With what is held for `names` given to the other parties, in proportion to their `shares`.

        None is taken past the cap, `most`. What they have no room for is then due to nobody. If no other party has a
        share, the money stays held.
        """
        weights = {name: Fraction(share) for name, share in shares.items() if share and name not in names}
        if not weights:
            return self
        room = {name: max(0, most - self.amounts[name] - self.held[name]) for name in weights}
        left = Fraction(sum(self.held[name] for name in names))
        weight_left = sum(weights.values())
        extra = {}
        for name in sorted(weights, key=lambda name: room[name] / weights[name]):  # the first to meet the cap first
            extra[name] = min(left * weights[name] / weight_left, Fraction(room[name]))
            left -= extra[name]
            weight_left -= weights[name]
        amounts = self.amounts | {name: self.amounts[name] + units for name, units in rounded(extra).items()}
        return Units(amounts, self.held | dict.fromkeys(names, 0))
