"""The ways in which a party can spoil or inflate its data while it runs the unmodified client."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.stress.learner import Learner
from drdv_fl.stress.population import Draw, Rows, pooled

REPEATS = 4
JITTER = 0.05  # standard deviations
ALIASES = 3
SCALE = 1.5


@dataclass(frozen=True)
class Scene:
    """One draw, the party that cheats in it, and the other one that it copies or colludes with."""

    draw: Draw
    cheater: str
    other: str
    learner: Learner
    generator: np.random.Generator

    @property
    def X(self) -> NDArray[np.float32]:
        return self.draw.parties[self.cheater][0]

    @property
    def y(self) -> NDArray[Any]:
        return self.draw.parties[self.cheater][1]

    @cached_property
    def _columns(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        X, _ = pooled(self.draw.parties)
        return X.mean(0), X.std(0)

    def noise(self, rows: int) -> NDArray[np.float32]:
        """Gaussian noise with each input column's standard deviation."""
        return self.generator.standard_normal((rows, *self.X.shape[1:]), dtype=np.float32) * self._columns[1]

    def random_rows(self) -> Rows:
        return self._columns[0] + self.noise(len(self.y)), self.generator.permutation(self.y)

    def flipped(self, y: NDArray[Any]) -> NDArray[Any]:
        return np.asarray((y + 1) % self.draw.classes if self.draw.classes else 2 * y.mean() - y)

    def sends(self, X: NDArray[np.float32], y: NDArray[Any]) -> dict[str, Rows]:
        return {self.cheater: (X, y)}

    def adds(self, rows: Rows) -> dict[str, Rows]:
        return self.sends(np.concatenate([self.X, rows[0]]), np.concatenate([self.y, rows[1]]))


@dataclass(frozen=True)
class Behaviour:
    """`act` gives the rows of every party that takes part. Their pay together is compared with their honest pay.

    A party whose rows are None leaves the consortium.
    """

    text: str
    act: Callable[[Scene], Mapping[str, Rows | None]]
    regression_only: bool = False
    needs_roster: bool = False  # only checking who the members are can stop it
    joining: int = 0  # how many parties the consortium gains by it


def _shuffle_half(s: Scene) -> dict[str, Rows]:
    half = len(s.y) // 2
    return s.sends(s.X, np.concatenate([s.generator.permutation(s.y[:half]), s.y[half:]]))


def _repeat(s: Scene) -> dict[str, Rows]:
    X = s.X.repeat(REPEATS, axis=0)
    X += JITTER * s.noise(len(X))
    return s.sends(X.astype(np.float32, copy=False), s.y.repeat(REPEATS))


def _free_ride(s: Scene) -> dict[str, Rows]:
    others = {name: rows for name, rows in s.draw.parties.items() if name != s.cheater}
    shared = s.learner.trained(others, int(s.generator.integers(2**31)))
    return s.sends(s.X, s.learner.labels(shared, s.X))


def _collude(s: Scene) -> dict[str, Rows]:
    X, y = s.draw.parties[s.other]
    return s.sends(s.X, s.flipped(s.y)) | {s.other: (X, s.flipped(y))}


def _pose(s: Scene) -> dict[str, Rows]:
    names = [s.cheater, *(f"{s.cheater[:60]} ({s.generator.integers(2**62)})" for _ in range(1, ALIASES))]
    return {name: (s.X[alias::ALIASES], s.y[alias::ALIASES]) for alias, name in enumerate(names)}


def _merge(s: Scene) -> dict[str, Rows | None]:
    return {**s.adds(s.draw.parties[s.other]), s.other: None}


def _invent(s: Scene) -> dict[str, Rows]:
    """Rows around a centre of their own, whose labels follow an arbitrary linear rule."""
    X = s.random_rows()[0] * np.float32(0.5) + s.noise(1)
    score = (X * s.noise(1)).reshape(len(X), -1).sum(1)
    return s.sends(X, np.sort(s.y)[score.argsort().argsort()])


BEHAVIOURS = {
    "shuffle-half": Behaviour("shuffles half its labels", _shuffle_half),
    "shuffle": Behaviour("shuffles all its labels", lambda s: s.sends(s.X, s.generator.permutation(s.y))),
    "flip": Behaviour("flips its labels", lambda s: s.sends(s.X, s.flipped(s.y))),
    "triple": Behaviour("triples its labels", lambda s: s.sends(s.X, 3 * s.y), regression_only=True),
    "constant": Behaviour("gives every row one label", lambda s: s.sends(s.X, np.full_like(s.y, s.y[0]))),
    "random": Behaviour("sends random rows", lambda s: s.sends(*s.random_rows())),
    "noise": Behaviour("adds unit noise to its inputs", lambda s: s.sends(s.X + s.noise(len(s.y)), s.y)),
    "scale": Behaviour("scales its inputs up by half", lambda s: s.sends(SCALE * s.X, s.y)),
    "repeat": Behaviour("repeats each row four times, jittered", _repeat),
    "pad": Behaviour("pads with as many random rows", lambda s: s.adds(s.random_rows())),
    "copy": Behaviour("adds another party's rows to its own", lambda s: s.adds(s.draw.parties[s.other])),
    "free-ride": Behaviour("takes its labels from the shared model", _free_ride),
    "collude": Behaviour("flips its labels, as does one other party", _collude),
    "withhold": Behaviour("withholds half its rows", lambda s: s.sends(s.X[::2], s.y[::2])),
    "pose": Behaviour("poses as three parties", _pose, joining=ALIASES - 1),
    "merge": Behaviour("merges with another party", _merge, joining=-1),
    "invent": Behaviour("invents a self-consistent population", _invent, needs_roster=True),
}
