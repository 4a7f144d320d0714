"""Settling held money, by releasing it to its party or by sharing it among the others."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction

from drdv_fl.rewards.apportion import round_by_largest_remainder


@dataclass(frozen=True)
class Units:
    """Each party's amount, and what is held for it, in minor units."""

    amounts: dict[str, int]
    held: dict[str, int]

    def released(self, names: Collection[str]) -> "Units":
        """The figures after each party in `names` is paid what is held for it."""
        paid = {name: self.amounts[name] + self.held[name] for name in names}
        return Units(self.amounts | paid, self.held | dict.fromkeys(names, 0))

    def shared_out(self, names: Collection[str], shares: Mapping[str, float], cap: int) -> "Units":
        """The figures after what is held for `names` goes to the other parties, in proportion to their `shares`.

        No party is taken past `cap` minor units, and what none has room for is due to nobody. If no other party has a
        share, the money stays held.
        """
        weights = {name: Fraction(share) for name, share in shares.items() if share and name not in names}
        if not weights:
            return self
        room = {name: max(0, cap - self.amounts[name] - self.held[name]) for name in weights}
        money_left = Fraction(sum(self.held[name] for name in names))
        weight_left = sum(weights.values())
        extra = {}
        # Water-filling: the parties come in the order in which they meet the cap, so what one cannot take passes to
        # those after it, and one pass is enough.
        for name in sorted(weights, key=lambda name: room[name] / weights[name]):
            offered = money_left * weights[name] / weight_left
            extra[name] = min(offered, Fraction(room[name]))
            money_left -= extra[name]
            weight_left -= weights[name]
        paid = {name: self.amounts[name] + units for name, units in round_by_largest_remainder(extra).items()}
        return Units(self.amounts | paid, self.held | dict.fromkeys(names, 0))
