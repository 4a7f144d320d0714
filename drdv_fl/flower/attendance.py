"""A Grid that passes everything through, and notes who was asked to train and who did."""

from collections.abc import Iterable, Mapping
from typing import Any

from flwr.app import Message, MessageType
from flwr.proto.node_pb2 import NodeInfo
from flwr.serverapp import Grid
from flwr.supercore.run import Run


class AttendanceGrid(Grid):
    """Watching the grid, not the strategy's hooks, also covers strategies with a `start` of their own."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._arrays_sent: dict[int, set[int]] = {}  # to each node that was asked to train: their hashes, last time
        self._answered: set[int] = set()
        self._trained: set[int] = set()

    def idle(self, party_of: Mapping[int, str]) -> set[str]:
        """The parties that were asked to train and never did, on any of their nodes. `party_of` is by node id.

        Sending the server's weights back is not training. But if no node ever changes them, the app does not train
        through them, and an answer is enough.
        """
        asked = {party_of[node] for node in self._arrays_sent if node in party_of}
        trained = {party_of[node] for node in self._trained or self._answered if node in party_of}
        return asked - trained

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        return self._received(self._grid.send_and_receive(self._sent(messages), timeout=timeout))

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        return self._grid.push_messages(self._sent(messages))

    def pull_messages(self, *args: Any, **kwargs: Any) -> Iterable[Message]:
        return self._received(self._grid.pull_messages(*args, **kwargs))

    def _sent(self, messages: Iterable[Message]) -> list[Message]:
        sent = list(messages)
        for message in filter(_is_training, sent):
            self._arrays_sent[message.metadata.dst_node_id] = _array_hashes(message)
        return sent

    def _received(self, replies: Iterable[Message]) -> list[Message]:
        received = list(replies)
        for reply in received:
            node = reply.metadata.src_node_id
            if not _is_training(reply) or reply.has_error() or node in self._trained:
                continue
            self._answered.add(node)
            arrays = _array_hashes(reply)
            # A reply without arrays, as under secure aggregation, cannot be compared.
            if not arrays or arrays - self._arrays_sent.get(node, set()):
                self._trained.add(node)
        return received

    def set_run(self, run: Run) -> None:
        self._grid.set_run(run)

    @property
    def run(self) -> Run:
        return self._grid.run

    def create_message(self, *args: Any, **kwargs: Any) -> Message:
        return self._grid.create_message(*args, **kwargs)

    def get_node_ids(self) -> Iterable[int]:
        return self._grid.get_node_ids()

    def get_nodes(self) -> Iterable[NodeInfo]:
        return self._grid.get_nodes()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._grid, name)


def _is_training(message: Message) -> bool:
    return message.metadata.message_type.partition(".")[0] == MessageType.TRAIN


def _array_hashes(message: Message) -> set[int]:
    records = message.content.array_records.values()
    return {hash(array.data) for record in records for array in record.values() if array.data}
