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
    """The parties that took part in one behaviour, and their shares together."""

    behaviour: str
    parties: tuple[str, ...]
    honest: float
    share: float
    held: float
    flags: frozenset[Flag]


class Bench:
    """Values a draw as a rehearsal would. Only the summaries of the parties that change are made again."""

    def __init__(self, model: Any, draw: Draw, seed: int, features: int, min_rows: int) -> None:
        self.draw = draw
        self.seed = seed
        self._learner = Learner(trainable(model, draw), draw)
        self._under_seed = partial(Bench, model, draw, features=features, min_rows=min_rows)
        method = method_for_model(model)
        check_party_count(len(draw.parties), method.max_parties)
        recipe = Recipe(model, task="classification" if draw.classes else "regression", features=features)
        self.rehearsal = Rehearsal(method, recipe, seed, min_rows)
        self.replies = self.summaries(draw.parties)
        self.honest = self.value(self.replies)

    def value(self, replies: Mapping[str, Any]) -> Valuation:
        return self.rehearsal.value(replies, again=True)

    def summaries(self, parties: Mapping[str, Rows]) -> dict[str, Any]:
        """Each party's summary or fitted model, or else its flag."""
        return {name: self._reply(rows) for name, rows in parties.items()}

    def _reply(self, rows: Rows) -> Any:
        try:
            return self.rehearsal.parties.prepare(lambda: rows)
        except PartyError as error:
            return error.flag

    def attempt(self, behaviour: str, cheater: str) -> Trial:
        """The other party, which is copied or colludes, is the same in all of a draw's behaviours."""
        generator = np.random.default_rng(self.seed)
        others = [name for name, rows in self.honest.rows.items() if rows and name != cheater]
        scene = Scene(self.draw, cheater, others[generator.integers(len(others))], self._learner, generator)
        acting = BEHAVIOURS[behaviour].act(scene)
        changed = self.summaries({name: rows for name, rows in acting.items() if rows is not None})
        honest = sum(self.honest.shares.get(name, 0) + self.honest.held.get(name, 0) for name in acting)
        try:
            v = self.value({name: reply for name, reply in self.replies.items() if name not in acting} | changed)
        except ConsortiumError:  # too few are left, so nobody is paid
            return Trial(behaviour, tuple(acting), honest, 0.0, 0.0, frozenset())
        share, held = (sum(figures[name] for name in changed) for figures in (v.shares, v.held))
        return Trial(behaviour, tuple(acting), honest, share, held, frozenset(f for n in changed for f in v.flags[n]))

    def without(self, absent: str) -> Valuation:
        return self.value({name: reply for name, reply in self.replies.items() if name != absent})

    def reseeded(self) -> float:
        """The part of the pot that moves when the same rows are valued under another seed."""
        other = self._under_seed(self.seed + 1).honest
        return misplaced(*({name: v.shares[name] + v.held[name] for name in v.shares} for v in (self.honest, other)))

    def cheater(self, turn: int, turns: int) -> str:
        """The parties that are paid take turns, spread evenly from the largest to the smallest."""
        paid = [name for name, share in self.honest.shares.items() if share] or list(self.honest.judges)
        paid.sort(key=lambda name: -self.honest.rows[name])
        return paid[turn % len(paid) if turns >= len(paid) else turn * (len(paid) - 1) // max(1, turns - 1)]


def trainable(model: Any, draw: Draw) -> Callable[[], nn.Module]:
    """The network that a free rider and the truth train: the user's, or the default one beside any other model."""
    if not (is_bagged(model) or isinstance(model, Kernel)):
        return cast(Callable[[], nn.Module], model)
    inputs = math.prod(next(iter(draw.parties.values()))[0].shape[1:])
    return lambda: nn.Sequential(nn.Flatten(), network(inputs, draw.classes or 1))
