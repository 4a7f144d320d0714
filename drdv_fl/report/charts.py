"""The geometry of the report's charts. The templates draw it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from drdv_fl.report.content import Line
from drdv_fl.rule.valuation import Valuation

WIDTH, HEIGHT = 640, 250
MAX_HEAT_PARTIES = 25
MAX_LABELLED_POINTS = 20
LABEL_ROOM = (16, 12)


@dataclass(frozen=True)
class Axis:
    """A scale with round ticks that covers some values and 0."""

    ticks: list[float]
    length: int

    @classmethod
    def over(cls, values: Sequence[float], length: int) -> "Axis":
        low, high = min(0, *values), max(0, *values)
        rough = (high - low or 1) * 1.05 / 6
        step = next(s for factor in (1, 2, 5, 10) if (s := factor * 10.0 ** math.floor(math.log10(rough))) >= rough)
        return cls([step * i for i in range(math.floor(low / step), math.floor(high / step + 0.1) + 2)], length)

    def __call__(self, value: float) -> float:
        return round((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]) * self.length, 1)


@dataclass(frozen=True)
class Point:
    line: Line
    rank: int
    x: float
    y: float
    labelled: bool


@dataclass(frozen=True)
class Scatter:
    x: Axis
    y: Axis
    points: list[Point]


def scatter(lines: Sequence[Line]) -> Scatter:
    """Deviation against gain. Among many parties, only points that stand clear get their number."""
    scored = [(rank, line) for rank, line in enumerate(lines, start=1) if not math.isnan(line.drge_gain)]
    x = Axis.over([line.deviation for _, line in scored], WIDTH)
    y = Axis.over([line.drge_gain for _, line in scored], HEIGHT)
    places = [(x(line.deviation), HEIGHT - y(line.drge_gain)) for _, line in scored]

    def is_clear(place: tuple[float, float]) -> bool:
        near = sum(abs(a - place[0] - 8) < LABEL_ROOM[0] and abs(b - place[1]) < LABEL_ROOM[1] for a, b in places)
        return len(places) <= MAX_LABELLED_POINTS or near == 1

    points = [Point(line, rank, *place, is_clear(place)) for (rank, line), place in zip(scored, places, strict=True)]
    return Scatter(x, y, points)


@dataclass(frozen=True)
class HeatMap:
    parties: list[tuple[int, str]]  # each one's rank and name
    cells: list[list[float]]  # how much the row lowers the column's loss, over the largest such effect


def heat_map(lines: Sequence[Line], valuation: Valuation) -> HeatMap:
    """Who helps whom, among the best paid of the scored parties."""
    parties = [
        (rank, line.party) for rank, line in enumerate(lines, start=1) if line.party in valuation.helps[line.party]
    ]
    parties = parties[:MAX_HEAT_PARTIES]
    values = [[valuation.helps[helper][helped] for _, helped in parties] for _, helper in parties]
    largest = max(abs(value) for row in values for value in row) or 1
    return HeatMap(parties, [[value / largest for value in row] for row in values])
