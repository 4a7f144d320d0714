"""The valuations of one run: before training, again for latecomers, and at the trained weights."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from logging import ERROR, INFO
from typing import Any

from flwr.app import ArrayRecord
from flwr.common import log
from flwr.serverapp import Grid

from drdv_fl.flags import Flag
from drdv_fl.flower.gather import Gathering
from drdv_fl.rule.valuation import Valuation

Replies = Mapping[str, Any]  # what each party sent, or a Flag


class Assessment:
    """Asks and values every party at once. `keep` stores a signed reply, and returns its hash."""

    def __init__(
        self,
        grid: Grid,
        timeout: float,
        gathering: Gathering[Any],
        score: Callable[[Replies], Valuation],
        keep: Callable[[bytes], str],
    ) -> None:
        self._grid, self._timeout, self.gathering = grid, timeout, gathering
        self._score, self._keep = score, keep
        self._opted_out: set[str] = set()
        self.checkpoints: dict[int, Valuation] = {}
        gathering.ask_nodes(grid, timeout)
        self.valuation = self._value(gathering.replies())
        self.summaries = {0: gathering.kept(keep)}

    def add_latecomers(self, check: Callable[[Valuation], object]) -> None:
        """Value again if nodes connected or recovered during training, so that none trains unpaid and unlisted."""
        punctual = self.gathering.replies()

        def changed() -> list[str]:
            return [name for name, reply in self.gathering.replies().items() if punctual.get(name) is not reply]

        try:
            self.gathering.ask_nodes(self._grid, self._timeout)
            if changed():
                check(valuation := self._value(self.gathering.replies()))
                self.valuation, self.summaries[0] = valuation, self.gathering.kept(self._keep)
        except Exception as error:
            log(ERROR, "The parties that joined during training cannot be valued: %r", error)
            late = {name: Flag.LATE for name in changed() if isinstance(punctual.get(name, Flag.LATE), Flag)}
            self.valuation = self._value(punctual | late)
            self.summaries[0] = {name: digest for name, digest in self.summaries[0].items() if name not in late}

    def add_checkpoint(self, server_round: int, weights: ArrayRecord) -> None:
        """Value, at these weights, the scored parties that opt in. A failure here must not stop the training."""
        willing, first = set(self.valuation.judges) - self._opted_out, self.gathering
        if len(willing) < 2:
            return
        gathering = Gathering(
            replace(first.request, server_round=server_round, weights=weights), first.roster, first.form
        )
        try:
            gathering.ask_nodes(self._grid, self._timeout, {n for n, p in first.party_of.items() if p in willing})
            replies = {name: reply for name, reply in gathering.replies().items() if name in willing}
            self._opted_out |= {name for name, reply in replies.items() if reply is Flag.NOT_OPTED_IN}
            summaries = {name: reply for name, reply in replies.items() if not isinstance(reply, Flag)}
            log(INFO, "%d parties sent a summary at the weights of round %d.", len(summaries), server_round)
            if len(summaries) >= 2:
                valuation, hashes = self._score(summaries), gathering.kept(self._keep)
                self.checkpoints[server_round] = valuation
                self.summaries[server_round] = {name: hashes[name] for name in summaries}
        except Exception as error:
            log(ERROR, "The weights of round %d are not valued: %r", server_round, error)

    def _value(self, replies: Replies) -> Valuation:
        return self._score(replies).among(self.gathering.members or replies)
