"""The exchange of a method that relays: each party's first reply goes to all, and they answer that."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from logging import WARNING

from flwr.common import log
from flwr.serverapp import Grid

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import check_party_count
from drdv_fl.flower.gather import Gathering, answers
from drdv_fl.flower.messages import TAKEN, Request
from drdv_fl.identity.roster import Roster, identities
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.protocol import Membership, Method, SharedModel
from drdv_fl.methods.registry import HAND_OVER
from drdv_fl.replies.content import Content


class Relay:
    """It stands in for a `Gathering`, and has the answers to the latest set of first replies."""

    def __init__(self, request: Request, roster: Roster | None, method: Method) -> None:
        assert method.relayed
        self._request = request
        self._roster = roster
        self._method = method
        self._first = Gathering(replace(request, step=method.relayed.NAME), roster, method.relayed)
        self._second = self._asking_about(())

    def ask_nodes(self, grid: Grid, timeout: float) -> None:
        """Ask for both replies. If a party has joined since the last call, all must answer again."""
        check_party_count(len(list(grid.get_node_ids())), self._method.max_parties)
        self._first.ask_nodes(grid, timeout)
        senders = self._senders()
        relayed = tuple(self._first.envelopes[name] for name in senders)
        if relayed != self._second.request.relayed:
            self._second = self._asking_about(relayed)
        # A node that has come back under a new id is not yet tied to its party, and so is asked.
        unfit = {node for node in self._first.answered() if self._first.party_of.get(node) not in senders}
        self._second.ask_nodes(grid, timeout, set(grid.get_node_ids()) - unfit)

    def parties(self) -> dict[int, str]:
        return self._first.party_of | self._second.party_of

    def replies(self) -> dict[str, Content | Flag]:
        """Each party's second reply. One that gave no first reply keeps the reason for that."""
        failed = {self._first.party_of.get(node): flag for node, (_, flag) in self._second.unsigned.items()}
        seconds = {name: self._second.signed.get(name) or failed.get(name, Flag.NO_REPLY) for name in self._senders()}
        return self._first.replies() | seconds

    def kept(self, keep: Callable[[bytes], str]) -> dict[str, str]:
        """The hash of the signed reply behind each of `replies`, from `keep`, which stores it."""
        senders = self._senders()
        envelopes = {name: envelope for name, envelope in self._first.envelopes.items() if name not in senders}
        envelopes |= {name: envelope for name, envelope in self._second.envelopes.items() if name in senders}
        return {name: keep(envelope) for name, envelope in sorted(envelopes.items())}

    def hand_over(self, grid: Grid, timeout: float, chosen: Iterable[str]) -> SharedModel | None:
        """Send every member the model of the `chosen` parties. The server can open it only in a rehearsal."""
        relayed = tuple(self._first.envelopes[name] for name in chosen)
        request = replace(self._request, step=HAND_OVER, relayed=relayed)
        party_of = self.parties()
        messages = [request.message(node, timeout) for node in grid.get_node_ids() if node in party_of]
        taken = {party_of[node] for node, answer in answers(grid, messages, timeout) if answer == TAKEN}
        for name in sorted(set(party_of.values()) - taken):
            log(WARNING, "Party %r has not confirmed that it got the union.", name)
        if request.seed is None:
            return None
        membership = Membership(request.occasion, Secret.for_rehearsal(request.seed), identities(None, request.seed))
        return self._method.shared_model(relayed, membership)

    def _senders(self) -> list[str]:
        return sorted(name for name, reply in self._first.signed.items() if not isinstance(reply, Flag))

    def _asking_about(self, relayed: tuple[bytes, ...]) -> Gathering[Content]:
        form = self._method.reply
        return Gathering(replace(self._request, step=form.NAME, relayed=relayed), self._roster, form)
