"""The geometry of the report's charts. The templates draw it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from drdv_fl.report.content import Line
from drdv_fl.rule.valuation import Valuation

MAX_HEAT_PARTIES = 25
MAX_LABELLED_POINTS = 20
MAX_TICK_INTERVALS = 7

# In the units of the SVG.
WIDTH = 640
HEIGHT = 250
LABEL_OFFSET = 8  # from a point to its number, on the right
LABEL_CLEARANCE_X = 16
LABEL_CLEARANCE_Y = 12


@dataclass(frozen=True)
class Axis:
    """A linear scale, `length` SVG units long, from the first of its `ticks` to the last."""

    ticks: list[float]
    length: int

    @classmethod
    def over(cls, values: Sequence[float], length: int) -> "Axis":
        """An axis with round ticks that covers all `values`, and has a tick at 0."""
        from matplotlib.ticker import MaxNLocator  # slow to import, and most commands draw no chart

        low = min(0, *values)
        high = max(0, *values)
        if low == high:
            high = 1
        ticks = MaxNLocator(MAX_TICK_INTERVALS, steps=[1, 2, 5, 10]).tick_values(low, high)
        # Rounding can leave the tick for 0 at 1e-17, which would be printed so. Whole multiples of the step cannot.
        step = float(ticks[1] - ticks[0])
        return cls([step * round(tick / step) for tick in ticks], length)

    def position(self, value: float) -> float:
        """How far along the axis `value` lies, in SVG units."""
        span = self.ticks[-1] - self.ticks[0]
        return round((value - self.ticks[0]) / span * self.length, 1)


@dataclass(frozen=True)
class Point:
    """A party in the scatter chart. `x` and `y` are SVG units from the top left, and `rank` 1 is the best paid."""

    line: Line
    rank: int
    x: float
    y: float
    labelled: bool


@dataclass(frozen=True)
class Scatter:
    """The method's own score along `x`, against the DRGE gain along `y`."""

    x: Axis
    y: Axis
    points: list[Point]


def scatter(lines: Sequence[Line]) -> Scatter:
    """A point for each scored party in `lines`. Among many parties, only those with room for it get their number."""
    scored = {rank: line for rank, line in enumerate(lines, start=1) if not math.isnan(line.drge_gain)}
    x_axis = Axis.over([line.deviation for line in scored.values()], WIDTH)
    y_axis = Axis.over([line.drge_gain for line in scored.values()], HEIGHT)
    points = []
    for rank, line in scored.items():
        x = x_axis.position(line.deviation)
        y = HEIGHT - y_axis.position(line.drge_gain)
        points.append(Point(line, rank, x, y, labelled=True))
    if len(points) > MAX_LABELLED_POINTS:
        points = [replace(point, labelled=_has_room_for_label(point, points)) for point in points]
    return Scatter(x_axis, y_axis, points)


def _has_room_for_label(point: Point, points: Sequence[Point]) -> bool:
    near = sum(
        abs(other.x - point.x - LABEL_OFFSET) < LABEL_CLEARANCE_X and abs(other.y - point.y) < LABEL_CLEARANCE_Y
        for other in points
    )
    return near == 1  # the point itself


@dataclass(frozen=True)
class HeatMap:
    """Who helps whom.

    Attributes
    ----------
    parties : list of (int, str)
        The rank and the name of each row, and of each column.
    cells : (parties, parties) nested lists
        How much the row's party helps the column's, over the largest such effect: from -1 to 1.
    """

    parties: list[tuple[int, str]]
    cells: list[list[float]]


def heat_map(lines: Sequence[Line], valuation: Valuation) -> HeatMap:
    """The map of the best paid of the scored parties. `lines` come largest amount first."""
    helps = valuation.helps
    scored = [(rank, line.party) for rank, line in enumerate(lines, start=1) if line.party in helps[line.party]]
    parties = scored[:MAX_HEAT_PARTIES]
    names = [name for _, name in parties]
    largest = max(abs(helps[helper][helped]) for helper, helped in product(names, names)) or 1
    cells = []
    for helper in names:
        cells.append([helps[helper][helped] / largest for helped in names])
    return HeatMap(parties, cells)
