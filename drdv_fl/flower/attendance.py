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
        self.asked: set[int] = set()
        self.trained: set[int] = set()

    def idle(self, party_of: Mapping[int, str]) -> set[str]:
        """The parties that were asked to train and never did, on any of their nodes. `party_of` is by node id."""
        asked = {party_of[node] for node in self.asked if node in party_of}
        trained = {party_of[node] for node in self.trained if node in party_of}
        return asked - trained

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        return self._received(self._grid.send_and_receive(self._sent(messages), timeout=timeout))

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        return self._grid.push_messages(self._sent(messages))

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return self._received(self._grid.pull_messages(message_ids))

    def _sent(self, messages: Iterable[Message]) -> list[Message]:
        sent = list(messages)
        self.asked.update(message.metadata.dst_node_id for message in sent if _is_training(message))
        return sent

    def _received(self, replies: Iterable[Message]) -> list[Message]:
        received = list(replies)
        self.trained.update(r.metadata.src_node_id for r in received if _is_training(r) and not r.has_error())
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
