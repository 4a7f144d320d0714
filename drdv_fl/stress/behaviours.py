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
    """What a cheating party can work with.

    Attributes
    ----------
    draw : Draw
        Every party's honest rows. No behaviour writes to them.
    cheater, other : str
        The party that cheats, and the one that it copies, colludes with or merges with.
    learner : Learner
        Trains the shared model.
    generator : numpy.random.Generator
    """

    draw: Draw
    cheater: str
    other: str
    learner: Learner
    generator: np.random.Generator

    @property
    def X(self) -> NDArray[np.float32]:
        """The cheater's honest inputs, (rows, ...)."""
        return self.draw.parties[self.cheater][0]

    @property
    def y(self) -> NDArray[Any]:
        """The cheater's honest labels, (rows,)."""
        return self.draw.parties[self.cheater][1]

    @cached_property
    def _input_moments(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The mean and the standard deviation of each input column, over all the parties."""
        X, _ = pooled(self.draw.parties)
        return X.mean(0), X.std(0)

    def noise(self, rows: int) -> NDArray[np.float32]:
        """Gaussian noise with each input column's standard deviation, (rows, ...)."""
        _, spreads = self._input_moments
        return self.generator.standard_normal((rows, *spreads.shape), dtype=np.float32) * spreads

    def random_rows(self) -> Rows:
        """As many rows as the cheater has: Gaussian inputs like the consortium's, and its own labels shuffled."""
        means, _ = self._input_moments
        X = means + self.noise(len(self.y))
        return X, self.generator.permutation(self.y)

    def sends(self, X: NDArray[np.float32], y: NDArray[Any]) -> dict[str, Rows]:
        """The cheater sends these rows in place of its own."""
        return {self.cheater: (X, y)}

    def adds(self, X: NDArray[np.float32], y: NDArray[Any]) -> dict[str, Rows]:
        """The cheater sends these rows after its own."""
        return self.sends(np.concatenate([self.X, X]), np.concatenate([self.y, y]))


@dataclass(frozen=True)
class Behaviour:
    """One way to cheat.

    Attributes
    ----------
    text : str
        What the party does, as the end of a sentence that starts with "The party".
    act : callable
        Gives the rows of every party that takes part, or None for one that leaves the consortium. Their pay together
        is compared with their honest pay.
    needs_unit : bool
        Whether it applies only to labels that can be multiplied, as in regression.
    needs_roster : bool
        Whether only checking who the members are can stop it.
    added_parties : int
        How many parties the consortium gains by it.
    """

    text: str
    act: Callable[[Scene], Mapping[str, Rows | None]]
    needs_unit: bool = False
    needs_roster: bool = False
    added_parties: int = 0


def _shuffle_half(scene: Scene) -> dict[str, Rows]:
    half = len(scene.y) // 2
    shuffled = scene.generator.permutation(scene.y[:half])
    return scene.sends(scene.X, np.concatenate([shuffled, scene.y[half:]]))


def _shuffle(scene: Scene) -> dict[str, Rows]:
    return scene.sends(scene.X, scene.generator.permutation(scene.y))


def _flip(scene: Scene) -> dict[str, Rows]:
    return scene.sends(scene.X, scene.draw.labels.flipped(scene.y))


def _triple(scene: Scene) -> dict[str, Rows]:
    return scene.sends(scene.X, 3 * scene.y)


def _constant(scene: Scene) -> dict[str, Rows]:
    return scene.sends(scene.X, np.full_like(scene.y, scene.y[0]))


def _random(scene: Scene) -> dict[str, Rows]:
    return scene.sends(*scene.random_rows())


def _noise(scene: Scene) -> dict[str, Rows]:
    return scene.sends(scene.X + scene.noise(len(scene.y)), scene.y)


def _scale(scene: Scene) -> dict[str, Rows]:
    return scene.sends(SCALE * scene.X, scene.y)


def _repeat(scene: Scene) -> dict[str, Rows]:
    X = scene.X.repeat(REPEATS, axis=0)
    X += JITTER * scene.noise(len(X))
    return scene.sends(X.astype(np.float32, copy=False), scene.y.repeat(REPEATS))


def _pad(scene: Scene) -> dict[str, Rows]:
    return scene.adds(*scene.random_rows())


def _copy(scene: Scene) -> dict[str, Rows]:
    return scene.adds(*scene.draw.parties[scene.other])


def _free_ride(scene: Scene) -> dict[str, Rows]:
    others = {name: rows for name, rows in scene.draw.parties.items() if name != scene.cheater}
    seed = int(scene.generator.integers(2**31))
    shared_model = scene.learner.trained(others, seed)
    return scene.sends(scene.X, scene.learner.labels(shared_model, scene.X))


def _collude(scene: Scene) -> dict[str, Rows]:
    X, y = scene.draw.parties[scene.other]
    return _flip(scene) | {scene.other: (X, scene.draw.labels.flipped(y))}


def _withhold(scene: Scene) -> dict[str, Rows]:
    return scene.sends(scene.X[::2], scene.y[::2])


def _pose(scene: Scene) -> dict[str, Rows]:
    # A random number keeps an alias from being another party's name. The cut keeps it within the limit on names.
    names = [scene.cheater]
    for _ in range(ALIASES - 1):
        names.append(f"{scene.cheater[:60]} ({scene.generator.integers(2**62)})")
    return {name: (scene.X[first::ALIASES], scene.y[first::ALIASES]) for first, name in enumerate(names)}


def _merge(scene: Scene) -> dict[str, Rows | None]:
    return {**_copy(scene), scene.other: None}


def _invent(scene: Scene) -> dict[str, Rows]:
    """Rows around a centre of their own, with the cheater's labels dealt to them by an arbitrary linear rule."""
    random_X, _ = scene.random_rows()
    centre = scene.noise(1)
    X = random_X * np.float32(0.5) + centre
    coefficients = scene.noise(1)
    scores = (X * coefficients).reshape(len(X), -1).sum(1)
    ranks = scores.argsort().argsort()
    return scene.sends(X, scene.y[scene.draw.labels.plain(scene.y).argsort(kind="stable")][ranks])


BEHAVIOURS = {
    "shuffle-half": Behaviour("shuffles half its labels", _shuffle_half),
    "shuffle": Behaviour("shuffles all its labels", _shuffle),
    "flip": Behaviour("flips its labels", _flip),
    "triple": Behaviour("triples its labels", _triple, needs_unit=True),
    "constant": Behaviour("gives every row one label", _constant),
    "random": Behaviour("sends random rows", _random),
    "noise": Behaviour("adds unit noise to its inputs", _noise),
    "scale": Behaviour("scales its inputs up by half", _scale),
    "repeat": Behaviour("repeats each row four times, jittered", _repeat),
    "pad": Behaviour("pads with as many random rows", _pad),
    "copy": Behaviour("adds another party's rows to its own", _copy),
    "free-ride": Behaviour("takes its labels from the shared model", _free_ride),
    "collude": Behaviour("flips its labels, as does one other party", _collude),
    "withhold": Behaviour("withholds half its rows", _withhold),
    "pose": Behaviour("poses as three parties", _pose, added_parties=ALIASES - 1),
    "merge": Behaviour("merges with another party", _merge, added_parties=-1),
    "invent": Behaviour("invents a self-consistent population", _invent, needs_roster=True),
}
