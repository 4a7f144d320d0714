"""The server's side of the exchange: asking the nodes, and tying each reply to a party."""

import time
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import suppress

from flwr.app import Message
from flwr.serverapp import Grid

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import check_party_count, checked_name
from drdv_fl.flower.messages import Request, read_reply
from drdv_fl.identity.roster import Roster
from drdv_fl.replies.collection import Collection
from drdv_fl.replies.content import C

REPLIES_AT_ONCE = 8
POLL_SECONDS = 0.5


class Gathering(Collection[C]):
    """The replies to one request, and the nodes that they came from.

    Attributes
    ----------
    party_of
        By node id, the party whose key signed its reply.
    unsigned
        By node id, the Flower name of a node whose reply could not be tied to a party, and the reason.
    """

    def __init__(self, request: Request, roster: Roster | None, form: type[C]) -> None:
        super().__init__(request.occasion, roster, form, request.seed or 0)
        self.request = request
        self.unsigned: dict[int, tuple[str, Flag]] = {}
        self.party_of: dict[int, str] = {}

    def parties(self) -> dict[int, str]:
        """The party behind each node that has ever shown its key."""
        return self.party_of

    def answered(self) -> set[int]:
        """The nodes that need not be asked again."""
        return self.party_of.keys() | {node for node, (_, flag) in self.unsigned.items() if flag != Flag.NO_REPLY}

    def ask_nodes(self, grid: Grid, timeout: float, among: Container[int] | None = None) -> None:
        """Ask, in one round trip, every node that has not answered yet."""
        answered = self.answered()
        nodes = (node for node in grid.get_nodes() if among is None or node.node_id in among)
        labels = {node.node_id: node.name for node in nodes if node.node_id not in answered}
        check_party_count(len(labels))
        self.unsigned |= {node: (label, Flag.NO_REPLY) for node, label in labels.items()}

        opened = {}
        for node, answer in answers(grid, [self.request.message(node, timeout) for node in labels], timeout):
            try:
                if isinstance(answer, Flag):
                    raise PartyError(answer, "")
                name, content = self.open(answer)
                opened[node] = name, content, answer
                self.unsigned.pop(node, None)
            except PartyError as error:
                self.unsigned[node] = labels[node], error.flag

        claims = Counter(name for name, *_ in opened.values())
        for node, (name, content, envelope) in opened.items():
            self.party_of[node] = name
            if claims[name] == 1:
                self.add(name, content, envelope)
            else:
                self.add(name, Flag.DUPLICATE, None)

    def replies(self) -> dict[str, C | Flag]:
        """A reply or a reason for every party, and for every node that could not be tied to one."""
        replies = dict(self.signed)
        for node, (label, flag) in sorted(self.unsigned.items()):
            if flag is Flag.NO_REPLY and (self.members or label in replies):
                continue  # it is listed under its own name
            name = f"node-{node}"
            with suppress(InputError):
                name = checked_name(label) if label not in replies else name
            replies.setdefault(name, flag)
        return super().replies() | replies


def answers(grid: Grid, messages: list[Message], timeout: float) -> Iterator[tuple[int, bytes | Flag]]:
    """Each node's answer. When a node is lost, the SuperLink answers for it under its own id."""
    nodes = {message.metadata.dst_node_id for message in messages}
    for reply in _replies(grid, messages, timeout):
        sent = {m.metadata.message_id: m.metadata.dst_node_id for m in messages if m.metadata.message_id}
        if (node := sent.get(reply.metadata.reply_to_message_id, reply.metadata.src_node_id)) in nodes:
            yield node, read_reply(reply)


def _replies(grid: Grid, messages: list[Message], timeout: float | None) -> Iterator[Message]:
    """All nodes work side by side, but few replies are fetched at once: Flower needs several times their size."""
    if len(messages) <= REPLIES_AT_ONCE:
        yield from grid.send_and_receive(messages, timeout=timeout) if messages else ()
        return
    waiting = set(filter(None, grid.push_messages(messages)))
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        late = time.monotonic() > deadline
        ids = sorted(waiting)
        for start in range(0, len(ids), REPLIES_AT_ONCE):
            for reply in grid.pull_messages(ids[start : start + REPLIES_AT_ONCE]):
                waiting.discard(reply.metadata.reply_to_message_id)
                yield reply
        if late or not waiting:
            return
        time.sleep(POLL_SECONDS)
