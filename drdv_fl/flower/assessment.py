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
from drdv_fl.flower.messages import Request
from drdv_fl.identity.roster import Roster
from drdv_fl.summary.summary import Summary

Replies = Mapping[str, Summary | Flag]


class Assessment:
    """Asks and values every party at once. `keep` stores a signed reply, and returns its hash."""

    def __init__(
        self,
        grid: Grid,
        timeout: float,
        request: Request,
        roster: Roster | None,
        score: Callable[[Replies], Valuation],
        keep: Callable[[bytes], str],
    ) -> None:
        self._grid, self._timeout, self._request, self._roster = grid, timeout, request, roster
        self._score, self._keep = score, keep
        self._opted_out: set[str] = set()
        self.summaries: dict[int, dict[str, str]] = {}
        self.checkpoints: dict[int, Valuation] = {}
        self.gathering = Gathering(request, roster)
        self.gathering.ask_new_nodes(grid, timeout)
        self.valuation = self._value(self.gathering.replies())
        self.summaries[0] = self._kept(self.gathering)

    def add_latecomers(self, check: Callable[[Valuation], object]) -> None:
        """Value again if nodes connected during training, so that none of them trains unpaid and unlisted."""
        punctual = self.gathering.replies()
        try:
            if self.gathering.ask_new_nodes(self._grid, self._timeout):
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
        gathering = Gathering(replace(self._request, server_round=server_round, weights=weights), self._roster)
        try:
            gathering.ask_new_nodes(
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
        valuation = self._score(replies)
        return replace(
            valuation, absent=tuple(n for n in valuation.absent if not self._roster or self._roster.member(n))
        )

    def _kept(self, gathering: Gathering) -> dict[str, str]:
        return {name: self._keep(envelope) for name, envelope in sorted(gathering.envelopes.items())}
