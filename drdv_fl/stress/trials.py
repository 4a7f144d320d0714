"""One draw of a consortium, valued honestly and then with one party cheating in each way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from torch import nn

from drdv_fl.contributions.scoring import value_summaries
from drdv_fl.contributions.valuation import Valuation
from drdv_fl.errors import ConsortiumError, PartyError
from drdv_fl.flags import Flag
from drdv_fl.identity.secret import Secret
from drdv_fl.stress.behaviours import BEHAVIOURS, Scene
from drdv_fl.stress.learner import Learner
from drdv_fl.stress.population import Draw, Rows
from drdv_fl.summary.build import Recipe, summarise
from drdv_fl.summary.summary import Summary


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

    def __init__(self, model: Callable[[], nn.Module], draw: Draw, seed: int, features: int, min_rows: int) -> None:
        self.draw, self.seed, self._min_rows = draw, seed, min_rows
        self._learner = Learner(model, draw)
        self._recipe = Recipe(model, task="classification" if draw.classes else "regression", features=features)
        self.replies = self.summaries(draw.parties)
        self.honest = self.value(self.replies)

    def summaries(self, parties: Mapping[str, Rows]) -> dict[str, Summary | Flag]:
        return {name: self._reply(rows) for name, rows in parties.items()}

    def _reply(self, rows: Rows) -> Summary | Flag:
        try:
            return summarise(lambda: rows, self._recipe, Secret.for_rehearsal(self.seed), "", self._min_rows)
        except PartyError as error:
            return error.flag

    def value(self, replies: Mapping[str, Summary | Flag]) -> Valuation:
        return value_summaries(replies, rehearsal=True, seed=self.seed)

    def attempt(self, behaviour: str, cheater: str) -> Trial:
        """The other party, which is copied or colludes, is the same in all of a draw's behaviours."""
        generator = np.random.default_rng(self.seed)
        others = [name for name, rows in self.honest.rows.items() if rows and name != cheater]
        scene = Scene(self.draw, cheater, others[generator.integers(len(others))], self._learner, generator)
        changed = self.summaries(BEHAVIOURS[behaviour].act(scene))
        honest = sum(self.honest.shares.get(name, 0) + self.honest.held.get(name, 0) for name in changed)
        try:
            v = self.value(self.replies | changed)
        except ConsortiumError:  # too few are left, so nobody is paid
            return Trial(behaviour, tuple(changed), honest, 0.0, 0.0, frozenset())
        share, held = (sum(figures[name] for name in changed) for figures in (v.shares, v.held))
        return Trial(behaviour, tuple(changed), honest, share, held, frozenset(f for n in changed for f in v.flags[n]))

    def without(self, absent: str) -> Valuation:
        return self.value({name: reply for name, reply in self.replies.items() if name != absent})

    def cheater(self, turn: int, turns: int) -> str:
        """The parties that are paid take turns, spread evenly from the largest to the smallest."""
        paid = sorted((name for name, share in self.honest.shares.items() if share), key=lambda n: -self.honest.rows[n])
        return paid[turn % len(paid) if turns >= len(paid) else turn * (len(paid) - 1) // max(1, turns - 1)]


def moved(before: Mapping[str, float], after: Mapping[str, float]) -> float:
    """The part of the pot that changes hands among the parties in `before`, counting only their relative shares."""
    first, second = (np.array([shares[name] for name in before]) for shares in (before, after))
    return float(np.abs(first / first.sum() - second / second.sum()).sum() / 2)
