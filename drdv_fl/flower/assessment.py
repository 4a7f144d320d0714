"""The valuations of one run: before training, again for latecomers, and at the trained weights."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from logging import ERROR, INFO

from flwr.app import ArrayRecord
from flwr.common import log
from flwr.serverapp import Grid

from drdv_fl.contributions.valuation import Valuation
from drdv_fl.flags import Flag
from drdv_fl.flower.gather import Gathering
from drdv_fl.summary.summary import Summary

Replies = Mapping[str, Summary | Flag]


class Assessment:
    """Asks and values every party at once. `keep` stores a signed reply, and returns its hash."""

    def __init__(
        self,
        grid: Grid,
        timeout: float,
        gathering: Gathering,
        score: Callable[[Replies], Valuation],
        keep: Callable[[bytes], str],
    ) -> None:
        self._grid, self._timeout, self.gathering = grid, timeout, gathering
        self._score, self._keep = score, keep
        self._opted_out: set[str] = set()
        self.summaries: dict[int, dict[str, str]] = {}
        self.checkpoints: dict[int, Valuation] = {}
        gathering.ask_nodes(grid, timeout)
        self.valuation = self._value(self.gathering.replies())
        self.summaries[0] = self._kept(self.gathering)

    def add_latecomers(self, check: Callable[[Valuation], object]) -> None:
        """Value again if nodes connected or recovered during training, so that none trains unpaid and unlisted."""
        punctual = self.gathering.replies()
        try:
            self.gathering.ask_nodes(self._grid, self._timeout)
            if any(punctual.get(name) is not reply for name, reply in self.gathering.replies().items()):
                check(valuation := self._value(self.gathering.replies()))
                self.valuation, self.summaries[0] = valuation, self._kept(self.gathering)
        except Exception as error:
            log(ERROR, "The parties that joined during training cannot be valued: %r", error)
            late = {
                name: Flag.LATE for name, reply in self.gathering.replies().items() if punctual.get(name) is not reply
            }
            self.valuation = self._value(punctual | late)
            self.summaries[0] = {name: digest for name, digest in self.summaries[0].items() if name not in late}

    def add_checkpoint(self, server_round: int, weights: ArrayRecord) -> None:
        """Value, at these weights, the scored parties that opt in. A failure here must not stop the training."""
        willing = set(self.valuation.judges) - self._opted_out
        if len(willing) < 2:
            return
        gathering = self.gathering.at_weights(server_round, weights)
        try:
            gathering.ask_nodes(
                self._grid, self._timeout, {n for n, p in self.gathering.party_of.items() if p in willing}
            )
            replies = {name: reply for name, reply in gathering.replies().items() if name in willing}
            self._opted_out |= {name for name, reply in replies.items() if reply is Flag.NOT_OPTED_IN}
            summaries = {name: reply for name, reply in replies.items() if isinstance(reply, Summary)}
            log(INFO, "%d parties sent a summary at the weights of round %d.", len(summaries), server_round)
            if len(summaries) >= 2:
                valuation, hashes = self._score(summaries), self._kept(gathering)
                self.checkpoints[server_round] = valuation
                self.summaries[server_round] = {name: hashes[name] for name in summaries}
        except Exception as error:
            log(ERROR, "The weights of round %d are not valued: %r", server_round, error)

    def _value(self, replies: Replies) -> Valuation:
        """No money is held for a node that is no member, or strangers could empty the pot."""
        valuation, members = self._score(replies), self.gathering.members
        return replace(valuation, absent=tuple(name for name in valuation.absent if name in members or not members))

    def _kept(self, gathering: Gathering) -> dict[str, str]:
        return {name: self._keep(envelope) for name, envelope in sorted(gathering.envelopes.items())}
