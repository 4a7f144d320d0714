"""The valuations of one run: before training, again for latecomers, and at the trained weights."""

from dataclasses import replace
from logging import ERROR, INFO

from flwr.app import ArrayRecord
from flwr.common import log
from flwr.serverapp import Grid

from drdv_fl.definitions.flags import Flag
from drdv_fl.flower.gather import Gathering
from drdv_fl.flower.relay import Relay
from drdv_fl.pipeline.run import Hashes, Run
from drdv_fl.replies.content import Content
from drdv_fl.rule.valuation import Valuation

Exchange = Gathering[Content] | Relay


class Assessment:
    """It asks and values every party when it is made.

    Attributes
    ----------
    valuation
        Of the replies that do not depend on training.
    checkpoints
        The valuations at the trained weights, by round.
    hashes
        Of the replies behind all of those.
    """

    def __init__(self, run: Run, grid: Grid, timeout: float, exchange: Exchange) -> None:
        self._run = run
        self._grid = grid
        self._timeout = timeout
        self._exchange = exchange
        self._opted_out: set[str] = set()
        exchange.ask_nodes(grid, timeout)
        self.valuation = run.value(exchange.replies())
        self.checkpoints: dict[int, Valuation] = {}
        self.hashes: Hashes = {0: exchange.kept(run.keep)}

    def add_latecomers(self) -> None:
        """Value again if nodes connected or recovered during training, so that none trains unpaid and unlisted."""
        punctual = self._exchange.replies()

        def changed() -> list[str]:
            return [name for name, reply in self._exchange.replies().items() if punctual.get(name) is not reply]

        try:
            self._exchange.ask_nodes(self._grid, self._timeout)
            if changed():
                valuation = self._run.value(self._exchange.replies())
                self._run.allocate(valuation)  # raises if the policy's floors do not stretch to the latecomers
                self.hashes[0] = self._exchange.kept(self._run.keep)
                self.valuation = valuation
        except Exception as error:
            log(ERROR, "The parties that joined during training cannot be valued: %r", error)
            late = {name: Flag.LATE for name in changed() if isinstance(punctual.get(name, Flag.LATE), Flag)}
            self.valuation = self._run.value(punctual | late)
            self.hashes[0] = {name: digest for name, digest in self.hashes[0].items() if name not in late}

    def add_checkpoint(self, server_round: int, weights: ArrayRecord) -> None:
        """Value, at these weights, the scored parties that opt in. A failure here must not stop the training."""
        first = self._exchange
        assert isinstance(first, Gathering)  # a method that relays has no weights
        willing = set(self.valuation.judges) - self._opted_out
        if len(willing) < 2:
            return
        request = replace(first.request, server_round=server_round, weights=weights)
        gathering = Gathering(request, first.roster, first.form)
        nodes = {node for node, party in first.party_of.items() if party in willing}
        try:
            gathering.ask_nodes(self._grid, self._timeout, nodes)
            replies = {name: reply for name, reply in gathering.replies().items() if name in willing}
            self._opted_out |= {name for name, reply in replies.items() if reply is Flag.NOT_OPTED_IN}
            summaries = {name: reply for name, reply in replies.items() if not isinstance(reply, Flag)}
            log(INFO, "%d parties sent a summary at the weights of round %d.", len(summaries), server_round)
            if len(summaries) >= 2:
                valuation = self._run.value(summaries)
                hashes = gathering.kept(self._run.keep)
                self.checkpoints[server_round] = valuation
                self.hashes[server_round] = {name: hashes[name] for name in summaries}
        except Exception as error:
            log(ERROR, "The weights of round %d are not valued: %r", server_round, error)
