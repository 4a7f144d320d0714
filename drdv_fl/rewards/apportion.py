"""Splitting minor units in exact arithmetic, so that any machine gets the same amounts."""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction


@dataclass(frozen=True)
class Tariff:
    """A party with the part p of the pot is due base + rate * p, kept from `least` to `most`."""

    base: int
    least: int
    most: int
    rate: Fraction = Fraction()

    def due(self, part: Fraction) -> Fraction:
        return min(max(self.base + self.rate * part, Fraction(self.least)), Fraction(self.most))

    def spending(self, pot: int, parts: Collection[Fraction]) -> "Tariff":
        """With the rate at which the dues add up to `pot`, or come closest to it.

        Their sum is piecewise linear in the rate, and bends where a party leaves the floor or meets the cap.
        """

        def total(rate: Fraction) -> Fraction:
            return sum(map(replace(self, rate=rate).due, parts), Fraction())

        bends = sorted({(limit - self.base) / part for part in parts if part for limit in (self.least, self.most)})
        rates = [Fraction(), *bends]
        above = bisect_left(rates, Fraction(pot), key=total)
        if above in (0, len(rates)):
            return replace(self, rate=rates[max(0, above - 1)])
        low, high = rates[above - 1 : above + 1]
        return replace(self, rate=low + (high - low) * (pot - total(low)) / (total(high) - total(low)))


def rounded(dues: Mapping[str, Fraction]) -> dict[str, int]:
    """Whole units with the same sum, by largest remainders. Equal remainders go by name, not by order."""
    units = {name: math.floor(due) for name, due in sorted(dues.items())}
    left = math.floor(sum(dues.values())) - sum(units.values())
    for name in sorted(units, key=lambda name: units[name] - dues[name])[:left]:
        units[name] += 1
    return units
