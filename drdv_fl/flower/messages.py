"""The one exchange that the plugin adds to a Flower run."""

from dataclasses import dataclass

from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, RecordDict
from flwr.common.constant import ErrorCode

from drdv_fl.flags import DECLINES, Flag
from drdv_fl.limits import checked_name
from drdv_fl.summary.envelope import Occasion

QUERY = "query.drdv_summary"
_RECORD = "drdv"


@dataclass(frozen=True)
class Request:
    """All that the server tells a party. It holds no weights and no settings.

    `roster` is the fingerprint of the server's roster. A rehearsal has a `seed` instead.
    """

    period: str
    roster: str | None = None
    seed: int | None = None

    @property
    def occasion(self) -> Occasion:
        return Occasion(self.roster or f"rehearsal {self.seed}", self.period)

    def message(self, node_id: int) -> Message:
        mode = {"roster": self.roster} if self.roster else {"seed": str(self.seed)}
        return Message(RecordDict({_RECORD: ConfigRecord({"period": self.period, **mode})}), node_id, QUERY)

    @classmethod
    def read(cls, message: Message) -> "Request":
        config = message.content.config_records[_RECORD]
        period = checked_name(str(config["period"]), "The period")
        if "roster" in config:
            return cls(period, roster=str(config["roster"]))
        return cls(period, seed=int(str(config["seed"])))


def reply_with(answer: bytes | Flag, message: Message) -> Message:
    """A reply that holds a signed envelope or, when the party could not sign, a bare flag."""
    if isinstance(answer, Flag):
        return Message(Error(ErrorCode.CLIENT_APP_RAISED_EXCEPTION, answer.value), reply_to=message)
    # Flower sends an Array's bytes in chunks, and those of a ConfigRecord in one piece.
    array = Array(dtype="uint8", shape=(len(answer),), stype="bytes", data=answer)
    return Message(RecordDict({_RECORD: ArrayRecord({"envelope": array})}), reply_to=message)


def read_reply(reply: Message) -> bytes | Flag:
    """The inverse of `reply_with`. The text of an error is never passed on."""
    if reply.has_error():
        if reply.error.code in (ErrorCode.MESSAGE_UNAVAILABLE, ErrorCode.NODE_UNAVAILABLE):
            return Flag.NO_REPLY
        return Flag(reply.error.reason) if reply.error.reason in DECLINES else Flag.FAILED
    try:
        return reply.content.array_records[_RECORD]["envelope"].data
    except KeyError:
        return Flag.MALFORMED
