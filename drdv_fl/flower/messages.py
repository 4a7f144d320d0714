"""The exchange that the plugin adds to a Flower run."""

import math
from dataclasses import dataclass

from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, RecordDict
from flwr.common.constant import ErrorCode

from drdv_fl.definitions.flags import DECLINES, Flag
from drdv_fl.definitions.limits import checked_name
from drdv_fl.replies.envelope import Occasion

TAKEN = b"taken"  # the reply to the union
QUERY = "query.drdv_summary"
_RECORD = "drdv"
_WEIGHTS = "drdv-weights"
_RELAYED = "drdv-learners"
_EXPIRED = (3, 4)  # the codes for a message and for a reply, which Flower 1.42 sends and 1.47 no longer names
FIRST_STEP = "summary"  # a request that names no step asks for this


@dataclass(frozen=True)
class Request:
    """All that the server tells a party. It holds no settings.

    `policy` is the hash of the reward policy, and `roster` the fingerprint of the server's roster. A rehearsal has a
    `seed` instead. Only a request during training has `weights`, which a site refuses unless it opted in.
    `step` names the form of reply that is wanted, or the handing over of a model. `relayed` are all the parties' signed
    replies to the step before.
    """

    period: str
    policy: str
    roster: str | None = None
    seed: int | None = None
    server_round: int = 0
    weights: ArrayRecord | None = None
    step: str = FIRST_STEP
    relayed: tuple[bytes, ...] = ()

    @property
    def occasion(self) -> Occasion:
        return Occasion.of(self.roster, self.seed, self.period, self.policy, self.server_round)

    def message(self, node_id: int, timeout: float | None = None) -> Message:
        """It lives for as long as the server waits, or with None for as long as Flower's messages do."""
        mode = {"roster": self.roster} if self.roster else {"seed": str(self.seed)}
        config = ConfigRecord({"period": self.period, "policy": self.policy, **mode})
        content = RecordDict({_RECORD: config})
        if self.weights is not None:
            config["round"] = self.server_round
            content[_WEIGHTS] = self.weights
        if self.step != FIRST_STEP:
            config["step"] = self.step
            content[_RELAYED] = ArrayRecord({str(i): _as_array(envelope) for i, envelope in enumerate(self.relayed)})
        return Message(content, node_id, QUERY, ttl=timeout if timeout and math.isfinite(timeout) else None)

    @classmethod
    def read(cls, message: Message) -> "Request":
        """The inverse of `message`."""
        config = message.content.config_records[_RECORD]
        weights = message.content.array_records.get(_WEIGHTS)
        relayed = message.content.array_records.get(_RELAYED, ArrayRecord())
        return cls(
            period=checked_name(str(config["period"]), "The period"),
            policy=checked_name(str(config["policy"]), "The policy's hash"),
            roster=str(config["roster"]) if "roster" in config else None,
            seed=None if "roster" in config else int(str(config["seed"])),
            server_round=0 if weights is None else max(1, int(str(config["round"]))),
            weights=weights,
            step=str(config.get("step", FIRST_STEP)),
            relayed=tuple(array.data for array in relayed.values()),
        )


def reply_with(answer: bytes | Flag, message: Message) -> Message:
    """A reply that holds a signed envelope or, when the party could not sign, a bare flag."""
    if isinstance(answer, Flag):
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, answer.value), reply_to=message)
    return Message(RecordDict({_RECORD: ArrayRecord({"envelope": _as_array(answer)})}), reply_to=message)


def _as_array(data: bytes) -> Array:
    """Flower sends an Array's bytes in chunks, and those of a ConfigRecord in one piece."""
    return Array(dtype="uint8", shape=(len(data),), stype="bytes", data=data)


def read_reply(reply: Message) -> bytes | Flag:
    """The inverse of `reply_with`. The text of an error is never passed on."""
    if reply.has_error():
        if reply.error.code in (*_EXPIRED, ErrorCode.NODE_UNAVAILABLE):
            return Flag.NO_REPLY
        return Flag(reply.error.reason) if reply.error.reason in DECLINES else Flag.FAILED
    try:
        return reply.content.array_records[_RECORD]["envelope"].data
    except KeyError:
        return Flag.MALFORMED
