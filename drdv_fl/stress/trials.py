"""One draw of a consortium, valued honestly and then with one party cheating in each way."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from torch import nn

from drdv_fl.definitions.errors import ConsortiumError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import check_party_count
from drdv_fl.features.kernels import Kernel
from drdv_fl.methods.recipe import Recipe
from drdv_fl.methods.registry import is_bagged, method_for_model
from drdv_fl.pipeline.in_memory import Rehearsal
from drdv_fl.rule.valuation import Valuation
from drdv_fl.stress.behaviours import BEHAVIOURS, Scene
from drdv_fl.stress.learner import Learner
from drdv_fl.stress.population import Draw, Rows
from drdv_fl.stress.truth import misplaced
from drdv_fl.tables.models import network


@dataclass(frozen=True)
class Trial:
    """One behaviour in one draw.

    Attributes
    ----------
    behaviour : str
    parties : tuple of str
        Those that took part, with the cheater first. The figures below are their sums.
    honest : float
        The part of the pot that they earn when honest, paid or held.
    share, held : float
        The parts of the pot that are paid to them, and held, when they cheat.
    flags : frozenset of Flag
        Those raised against any of them.
    """

    behaviour: str
    parties: tuple[str, ...]
    honest: float
    share: float
    held: float
    flags: frozenset[Flag]


class Bench:
    """Values a draw as a rehearsal would. Only the replies of the parties that change are made again.

    Attributes
    ----------
    replies : dict
        Each honest party's summary or fitted model, or else its flag.
    honest : Valuation
        The valuation of those replies.
    """

    def __init__(self, model: Any, draw: Draw, seed: int, features: int, min_rows: int) -> None:
        self.draw = draw
        self.seed = seed
        self._learner = Learner(trainable(model, draw), draw)
        self._under_seed = partial(Bench, model, draw, features=features, min_rows=min_rows)
        method = method_for_model(model)
        check_party_count(len(draw.parties), method.max_parties)
        recipe = Recipe(model, task=draw.labels.task, features=features)
        self.rehearsal = Rehearsal(method, recipe, seed, min_rows)
        self.replies = self.summaries(draw.parties)
        self.honest = self.value(self.replies)

    def value(self, replies: Mapping[str, Any]) -> Valuation:
        """The valuation of `replies`, which are as `summaries` gives them."""
        return self.rehearsal.value(replies, again=True)

    def summaries(self, parties: Mapping[str, Rows]) -> dict[str, Any]:
        """Each party's summary or fitted model, or else its flag."""
        return {name: self._reply(rows) for name, rows in parties.items()}

    def attempt(self, behaviour: str, cheater: str) -> Trial:
        """Value the draw again, with `cheater` following the behaviour of that name."""
        acting = BEHAVIOURS[behaviour].act(self._scene(cheater))
        parties = tuple(acting)
        earned = _earned(self.honest)
        honest = sum(earned.get(name, 0) for name in parties)  # an alias earned nothing

        changed = self.summaries({name: rows for name, rows in acting.items() if rows is not None})
        unchanged = {name: reply for name, reply in self.replies.items() if name not in acting}
        try:
            valuation = self.value(unchanged | changed)
        except ConsortiumError:  # too few are left, so nobody is paid
            return Trial(behaviour, parties, honest, share=0.0, held=0.0, flags=frozenset())
        share = sum(valuation.shares[name] for name in changed)
        held = sum(valuation.held[name] for name in changed)
        flags = frozenset(flag for name in changed for flag in valuation.flags[name])
        return Trial(behaviour, parties, honest, share, held, flags)

    def without(self, absent: str) -> Valuation:
        """The honest valuation of all the parties but one."""
        return self.value({name: reply for name, reply in self.replies.items() if name != absent})

    def reseeded(self) -> float:
        """The part of the pot that moves when the same rows are valued under another seed."""
        other = self._under_seed(self.seed + 1).honest
        return misplaced(_earned(self.honest), _earned(other))

    def cheater(self, turn: int, turns: int) -> str:
        """Who cheats in draw number `turn` of `turns`. The paid parties take turns, from the largest to the smallest.

        If there are fewer turns than parties, those chosen are spread evenly over that order.
        """
        paid = [name for name, share in self.honest.shares.items() if share] or list(self.honest.judges)
        paid.sort(key=lambda name: -self.honest.rows[name])
        if turns >= len(paid):
            return paid[turn % len(paid)]
        last_turn = max(1, turns - 1)
        return paid[turn * (len(paid) - 1) // last_turn]

    def _scene(self, cheater: str) -> Scene:
        # The generator starts afresh, so that the other party is the same in all of a draw's behaviours.
        generator = np.random.default_rng(self.seed)
        others = [name for name, rows in self.honest.rows.items() if rows and name != cheater]
        other = others[generator.integers(len(others))]
        return Scene(self.draw, cheater, other, self._learner, generator)

    def _reply(self, rows: Rows) -> Any:
        try:
            return self.rehearsal.parties.prepare(lambda: rows)
        except PartyError as error:
            return error.flag


def _earned(valuation: Valuation) -> dict[str, float]:
    """Each party's part of the pot, whether it is paid or held."""
    return {name: share + valuation.held[name] for name, share in valuation.shares.items()}


def trainable(model: Any, draw: Draw) -> Callable[[], nn.Module]:
    """The factory of the network that a free rider and the truth train.

    It is `model` if that makes networks. For a kernel or a bagged model it makes the default network for tables.
    """
    if not (is_bagged(model) or isinstance(model, Kernel)):
        return cast(Callable[[], nn.Module], model)
    X, _ = next(iter(draw.parties.values()))
    inputs = math.prod(X.shape[1:])
    return lambda: nn.Sequential(nn.Flatten(), network(inputs, draw.labels.outputs))
