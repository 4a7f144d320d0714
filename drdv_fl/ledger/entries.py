"""What a ledger entry holds. Every version must stay readable, so a new field needs a default."""

from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, Field

from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.signed import Signed
from drdv_fl.storage.documents import Hex, Hex32, Name, Record

if TYPE_CHECKING:
    from drdv_fl.replies.envelope import Occasion

MAX_REASON_LENGTH = 500


def _one_line(reason: str) -> str:
    line = " ".join(reason.split())
    if not line.isprintable() or len(line) > MAX_REASON_LENGTH:
        raise ValueError(f"a reason may have at most {MAX_REASON_LENGTH} printable characters")
    return line


Reason = Annotated[str, AfterValidator(_one_line)]
Amounts = dict[Name, Decimal]
Route = Literal["function", "file"]  # how a payment went out: through `Ledger.pay`, or in a file for the bank


class Sources(Record):
    """What it takes to compute a run's scores again."""

    consortium: str  # as the parties signed it: the roster's fingerprint, or the rehearsal's seed
    period: str
    roster: Roster | None
    seed: int
    coalitions: int
    summaries: dict[int, dict[Name, Hex32]]  # the hash of each party's signed reply, by round

    @classmethod
    def of(
        cls,
        occasion: "Occasion",
        roster: Roster | None,
        seed: int,
        coalitions: int,
        summaries: dict[int, dict[str, str]],
    ) -> "Sources":
        """The sources of a run whose replies were signed for `occasion`. `roster` is None in a rehearsal."""
        terms = {"consortium": occasion.consortium, "period": occasion.period, "seed": seed, "coalitions": coalitions}
        return cls.parse(terms | {"roster": roster, "summaries": summaries})

    def match(self, period: str, rehearsal: bool) -> bool:
        """Whether the parties signed for this `period`, and for this roster unless the run is a `rehearsal`."""
        if self.roster is None:
            return rehearsal and period in ("", self.period)
        return not rehearsal and (self.consortium, self.period) == (self.roster.fingerprint, period)


class Allocated(Record):
    """A draft from a valuation."""

    type: Literal["allocation"] = "allocation"
    period: Name | Literal[""]
    policy: dict[str, Any]
    policy_hash: Hex32
    rule: int
    constants: dict[str, Any] | None = None  # of that rule, from version 2 on
    software: dict[str, str]
    sources: Sources | None
    notes: tuple[str, ...]
    amounts: Amounts
    held: Amounts
    reserve: Decimal
    scores: dict[int, dict[str, Any]]  # by round

    @property
    def roster(self) -> Roster | None:
        return self.sources.roster if self.sources else None


class Corrected(Record):
    """A draft that sets some amounts of an earlier one by hand."""

    type: Literal["correction"] = "correction"
    corrects: int
    reason: Reason
    amounts: Amounts
    held: Amounts = Field(default_factory=dict)  # what stays held for those parties, from version 2 on
    returned: Amounts = Field(default_factory=dict)  # what overpaid parties paid back, from version 3 on


class Order(Record):
    """A payment's idempotency key, and the account that it goes to."""

    key: str
    payee: str


class Approved(Record):
    """The approval of a draft, with what each party is to be paid because of it."""

    type: Literal["approval"] = "approval"
    approves: int
    by: Name | Literal[""]
    reason: Reason
    payments: Amounts
    # From version 3 on:
    orders: dict[Name, Order] = Field(default_factory=dict)
    roster: Hex32 | None = None  # the fingerprint of the roster in force
    signatures: dict[Name, Hex] = Field(default_factory=dict)  # by the approver's name on that roster

    @property
    def approvers(self) -> str:
        """Those who signed or, where nobody had to, the name that was given."""
        return ", ".join(self.signatures) or self.by


class Sent(Record):
    """Payments that went out, by their idempotency keys."""

    type: Literal["sent"] = "sent"
    keys: tuple[str, ...]
    approval: int | None = None  # the entry that approved them; this and the route from version 3 on
    route: Route = "function"


class Discarded(Record):
    """The withdrawal of a draft that awaits approval. From version 3 on."""

    type: Literal["discard"] = "discard"
    discards: int
    reason: Reason


class Adopted(Record):
    """A roster that comes into force without a run. From version 3 on."""

    type: Literal["roster"] = "roster"
    roster: Roster


Event = Allocated | Corrected | Approved | Sent | Discarded | Adopted


class Entry(Signed):
    """One file of the ledger: an event, its time in UTC, and its place in the hash chain."""

    kind: Literal["drdv-fl ledger entry"] = "drdv-fl ledger entry"
    version: int = 3
    number: int
    previous: str  # the hash of the entry before it
    time: str
    event: Annotated[Event, Field(discriminator="type")]
