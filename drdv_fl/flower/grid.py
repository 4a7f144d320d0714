"""A Flower Grid inside one process: no Ray, no port and no outbound call."""

import copy
import time
import uuid
from collections.abc import Iterable, Mapping

from flwr.app import Context, Error, Message, RecordDict
from flwr.app.user_config import UserConfig
from flwr.clientapp import ClientApp
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
from flwr.proto.node_pb2 import NodeInfo
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from drdv_fl.flower.site import NAME


class InProcessGrid(Grid):
    """Runs `app` once for each message, one node after another.

    Parameters
    ----------
    app : ClientApp
    nodes : int, or mapping from name to node config
        Every node config also gets `partition-id` and `num-partitions`, as in Flower's simulation, and a named
        node gets its name as `drdv-name`.
    run_config : mapping or None
        What the nodes see as `context.run_config`.
    """

    def __init__(
        self, app: ClientApp, nodes: int | Mapping[str, UserConfig], run_config: UserConfig | None = None
    ) -> None:
        # Outside Flower's runtime nothing else sets these, and no Message can be made without them.
        for field, value in {"run_id": 1, "node_id": SUPERLINK_NODE_ID, "task_id": 1}.items():
            try:
                getattr(TaskIdentity, field)
            except RuntimeError:
                setattr(TaskIdentity, field, value)
        self._app = app
        self._run = Run.create_empty(TaskIdentity.run_id)
        configs: list[UserConfig] = (
            [{}] * nodes if isinstance(nodes, int) else [{NAME: name, **config} for name, config in nodes.items()]
        )
        self._contexts: dict[int, Context] = {}
        for index, config in enumerate(configs):
            node_id = SUPERLINK_NODE_ID + 1 + index
            node_config = {"partition-id": index, "num-partitions": len(configs), **config}
            self._contexts[node_id] = Context(
                self._run.run_id, node_id, node_config, RecordDict(), dict(run_config or {})
            )
        self._replies: dict[str, tuple[Message, float]] = {}  # each with the seconds that it took

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self, content: RecordDict, message_type: str, dst_node_id: int, group_id: str, ttl: float | None = None
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._contexts)

    def get_nodes(self) -> Iterable[NodeInfo]:
        return [NodeInfo(node_id=i, name=str(c.node_config.get(NAME, ""))) for i, c in self._contexts.items()]

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = []
        for message in messages:
            message_id = str(uuid.uuid4())
            # There is no setter, so Flower's own grids write this private name too. A test shows if it changes.
            vars(message.metadata)["_message_id"] = message_id
            start = time.monotonic()
            reply = self._deliver(message)
            self._replies[message_id] = reply, time.monotonic() - start
            ids.append(message_id)
        return ids

    def pull_messages(
        self, reply_to_message_ids: Iterable[str] | None = None, *, message_ids: Iterable[str] | None = None
    ) -> Iterable[Message]:
        """The replies to those messages, or all that are waiting. Flower 1.42 calls the parameter `message_ids`."""
        wanted = message_ids if reply_to_message_ids is None else reply_to_message_ids
        keys = list(self._replies if wanted is None else wanted)
        return [self._replies.pop(key)[0] for key in keys if key in self._replies]

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> Iterable[Message]:
        """A node cannot be interrupted here, but its reply is dropped if it took longer than `timeout`."""
        timed = [self._replies.pop(key) for key in self.push_messages(messages)]
        return [reply for reply, seconds in timed if timeout is None or seconds <= timeout]

    def _deliver(self, message: Message) -> Message:
        # Copies stand in for the wire: the messages of a round share one RecordDict.
        context = self._contexts[message.metadata.dst_node_id]
        try:
            return copy.deepcopy(self._app(copy.deepcopy(message), context))
        except Exception as error:
            return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, repr(error)), reply_to=message)
