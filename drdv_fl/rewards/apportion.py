"""Splitting minor units in exact arithmetic, so that any machine gets the same amounts."""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction


@dataclass(frozen=True)
class PayFormula:
    """A party with the part p of the pot is due base_fee + rate * p, kept from `floor` to `cap`, in minor units."""

    base_fee: int
    floor: int
    cap: int
    rate: Fraction = Fraction()

    def due(self, part: Fraction) -> Fraction:
        """The minor units, not yet rounded, for a `part` from 0 to 1."""
        unlimited = self.base_fee + self.rate * part
        return min(max(unlimited, Fraction(self.floor)), Fraction(self.cap))

    def solved_for(self, pot: int, parts: Collection[Fraction]) -> "PayFormula":
        """This formula with the rate at which the dues of `parts` add up to `pot` minor units, or come closest to it.

        The sum of the dues never falls as the rate grows. It is linear between the rates at which a party leaves the
        floor or meets the cap. So bisection finds the two such breakpoints around `pot`, and interpolation between
        them is exact.
        """

        def total(rate: Fraction) -> Fraction:
            formula = replace(self, rate=rate)
            return sum(map(formula.due, parts), Fraction())

        breakpoints: set[Fraction] = set()
        for limit in (self.floor, self.cap):
            breakpoints.update((limit - self.base_fee) / part for part in parts if part)
        rates = [Fraction(), *sorted(breakpoints)]

        above = bisect_left(rates, Fraction(pot), key=total)
        if above == 0:  # the floors take the whole pot
            return replace(self, rate=rates[0])
        if above == len(rates):  # the caps leave some of it
            return replace(self, rate=rates[-1])
        low = rates[above - 1]
        high = rates[above]
        total_at_low = total(low)
        slope = (total(high) - total_at_low) / (high - low)
        return replace(self, rate=low + (pot - total_at_low) / slope)


def round_by_largest_remainder(dues: Mapping[str, Fraction]) -> dict[str, int]:
    """Each party's exact due as whole minor units, with the same sum.

    This is Hamilton's method (Balinski and Young, "Fair Representation", 1982), which leaves every party less than one
    unit from its due. Equal remainders go by name, so the order of the parties does not matter.
    """
    units = {name: math.floor(due) for name, due in sorted(dues.items())}
    left_over = math.floor(sum(dues.values())) - sum(units.values())
    largest_remainder_first = sorted(units, key=lambda name: units[name] - dues[name])
    for name in largest_remainder_first[:left_over]:
        units[name] += 1
    return units
