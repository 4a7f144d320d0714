"""The server's side of Data-OOB: it relays the parties' sealed learners, and scores their judgements."""

from dataclasses import replace
from logging import ERROR, WARNING
from typing import Any

from flwr.app import ArrayRecord
from flwr.common import log
from flwr.server.strategy import Strategy as LegacyStrategy
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Result, Strategy

from drdv_fl.bagging.relay import open_learners
from drdv_fl.bagging.union import Union
from drdv_fl.errors import InputError
from drdv_fl.flags import Flag
from drdv_fl.flower.assessment import Assessment
from drdv_fl.flower.gather import Gathering, answers
from drdv_fl.flower.messages import TAKEN, Request
from drdv_fl.flower.strategy import DRDVStrategy, RewardedResult
from drdv_fl.identity.roster import Roster, identities
from drdv_fl.identity.secret import Secret
from drdv_fl.limits import MAX_BAGGED_PARTIES, check_party_count
from drdv_fl.methods.bagged.scoring import value_judgements
from drdv_fl.summary.forms import JUDGEMENT, LEARNERS
from drdv_fl.summary.judgement import Judgement, SealedLearners


class DataOOBStrategy(DRDVStrategy):
    """Values parties that each fit a bagged model, and hands every member the union of their models.

    It takes the arguments of `DRDVStrategy`, but for `every` and `summaries`. The union needs no training, so
    `strategy` may be left out. In a rehearsal, the result of `start` has the union as `model`.
    """

    _value = staticmethod(value_judgements)

    def __init__(self, strategy: Strategy | LegacyStrategy | None = None, **settings: Any) -> None:
        if unfit := [name for name in ("every", "summaries") if settings.get(name)]:
            raise InputError(f"{unfit[0]}= belongs to DRDVStrategy. Bagged models are valued once, on live nodes.")
        super().__init__(_NoTraining() if strategy is None else strategy, **settings)
        check_party_count(len(self.roster.members) if self.roster else 0, MAX_BAGGED_PARTIES)

    def start(self, grid: Grid, initial_arrays: ArrayRecord | None = None, *args: Any, **kwargs: Any) -> RewardedResult:
        """Gather the learners and the judgements, run the inner strategy if any, settle, and send out the union."""
        return super().start(grid, ArrayRecord() if initial_arrays is None else initial_arrays, *args, **kwargs)

    def _gathering(self) -> "_Relay":
        return _Relay(self._request, self.roster)

    def _hand_over(self, grid: Grid, timeout: float, assessment: Assessment) -> Union | None:
        """The union holds the parties that were scored, and so none whose labels failed the screen."""
        relay = assessment.gathering
        assert isinstance(relay, _Relay)
        chosen = tuple(relay.learners.envelopes[name] for name in assessment.valuation.judges)
        request, members = replace(self._request, step="union", relayed=chosen), relay.parties()
        try:
            nodes = [node for node in grid.get_node_ids() if node in members]
            taken = {members[n] for n, x in answers(grid, list(map(request.message, nodes)), timeout) if x == TAKEN}
            for name in sorted(set(members.values()) - taken):
                log(WARNING, "Party %r has not confirmed that it got the union.", name)
            if self.roster is None:
                secret = Secret.for_rehearsal(self.seed)
                return Union(open_learners(chosen, identities(None, self.seed), request.occasion, secret))
        except Exception as error:
            log(ERROR, "The union was not handed over: %r", error)
        return None


class _Relay(Gathering[Judgement]):
    """The judgements of the latest set of learners. A party that sent none keeps the reason that it gave."""

    def __init__(self, request: Request, roster: Roster | None) -> None:
        super().__init__(replace(request, step="judgement"), roster, JUDGEMENT)
        self.learners = Gathering(replace(request, step="learners"), roster, LEARNERS)

    def ask_nodes(self, grid: Grid, timeout: float, among: Any = None) -> None:
        check_party_count(len(list(grid.get_node_ids())), MAX_BAGGED_PARTIES)
        self.learners.ask_nodes(grid, timeout)
        sent = {name for name, reply in self.learners.signed.items() if isinstance(reply, SealedLearners)}
        relayed = tuple(self.learners.envelopes[name] for name in sorted(sent))
        if relayed != self.request.relayed:
            super().__init__(replace(self.request, relayed=relayed), self.roster, JUDGEMENT)
        # A node that has come back under a new id is not yet tied to its party.
        unfit = {node for node in self.learners.answered() if self.learners.party_of.get(node) not in sent}
        super().ask_nodes(grid, timeout, set(grid.get_node_ids()) - unfit)
        for name in self.signed.keys() - sent:
            del self.signed[name]
            self.envelopes.pop(name, None)
        self.envelopes |= {name: envelope for name, envelope in self.learners.envelopes.items() if name not in sent}

    def parties(self) -> dict[int, str]:
        return self.learners.party_of | self.party_of

    def replies(self) -> dict[str, Judgement | Flag]:
        failed = {self.learners.party_of.get(node): flag for node, (_, flag) in self.unsigned.items()}
        return {
            name: reply if isinstance(reply, Flag) else self.signed.get(name) or failed.get(name, Flag.NO_REPLY)
            for name, reply in self.learners.replies().items()
        }


class _NoTraining(FedAvg):
    def start(self, *args: Any, **kwargs: Any) -> Result:
        return Result()

    def summary(self) -> None:
        """There are no settings."""
