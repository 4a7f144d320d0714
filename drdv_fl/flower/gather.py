"""The server's side of the exchange: asking the nodes, and tying each reply to a party."""

from collections import Counter
from collections.abc import Container
from contextlib import suppress

from flwr.app import Message
from flwr.serverapp import Grid

from drdv_fl.errors import InputError, PartyError
from drdv_fl.flags import Flag
from drdv_fl.flower.messages import Request, read_reply
from drdv_fl.identity.roster import Roster, identities
from drdv_fl.limits import check_party_count, checked_name
from drdv_fl.summary.envelope import open_reply
from drdv_fl.summary.summary import Summary


class Gathering:
    """The replies to one request. Pay follows the key that signed, whatever node it came from."""

    def __init__(self, request: Request, roster: Roster | None) -> None:
        self._request, self._roster, self._identity = request, roster, identities(roster, request.seed or 0)
        self._signed: dict[str, Summary | Flag] = {}
        self._unsigned: dict[int, tuple[str, Flag]] = {}
        self.party_of: dict[int, str] = {}
        self.envelopes: dict[str, bytes] = {}  # the signed replies that count

    def ask_new_nodes(self, grid: Grid, timeout: float, among: Container[int] | None = None) -> bool:
        """Ask, in one round trip, every node that has not been asked yet. Returns whether there were any."""
        asked = self.party_of.keys() | self._unsigned.keys()
        nodes = (node for node in grid.get_nodes() if among is None or node.node_id in among)
        labels = {node.node_id: node.name for node in nodes if node.node_id not in asked}
        if not labels:
            return False
        check_party_count(len(labels))
        self._unsigned |= {node: (label, Flag.NO_REPLY) for node, label in labels.items()}
        messages = [self._request.message(node) for node in labels]
        replies = list(grid.send_and_receive(messages, timeout=timeout))
        answers = dict(zip(_reply_nodes(replies, messages), map(read_reply, replies), strict=True))

        opened = {}
        for node in labels.keys() & answers.keys():
            answer = answers[node]
            if isinstance(answer, Flag):
                self._unsigned[node] = labels[node], answer
                continue
            try:
                opened[node] = *open_reply(answer, self._identity, self._request.occasion), answer
                del self._unsigned[node]
            except PartyError as error:
                self._unsigned[node] = labels[node], error.flag

        claims = Counter(name for name, *_ in opened.values())
        for node, (name, content, envelope) in opened.items():
            self.party_of[node] = name
            # A party that comes back under a new node id keeps the summary that it gave first.
            if not isinstance(self._signed.get(name), Summary):
                self._signed[name], self.envelopes[name] = content, envelope
                if claims[name] > 1:
                    self._signed[name] = Flag.DUPLICATE
                    del self.envelopes[name]
        return True

    def replies(self) -> dict[str, Summary | Flag]:
        """A summary or a reason for every party, and for every node that could not be tied to one."""
        replies = dict(self._signed)
        members = [member.name for member in self._roster.members] if self._roster else []
        for node, (label, flag) in sorted(self._unsigned.items()):
            if members and flag is Flag.NO_REPLY:
                continue  # if it is a member, it is listed below under its own name
            name = f"node-{node}"
            with suppress(InputError):
                name = checked_name(label) if label not in replies else name
            replies.setdefault(name, flag)
        return dict.fromkeys(members, Flag.NO_REPLY) | replies


def _reply_nodes(replies: list[Message], messages: list[Message]) -> list[int]:
    """The node that each reply is about. When a node is lost, the SuperLink answers under its own id."""
    sent = {m.metadata.message_id: m.metadata.dst_node_id for m in messages if m.metadata.message_id}
    return [sent.get(reply.metadata.reply_to_message_id, reply.metadata.src_node_id) for reply in replies]
