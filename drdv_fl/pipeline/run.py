"""One period's way from signed replies to a recorded draft. Flower and the files route both take it."""

from collections.abc import Mapping
from dataclasses import dataclass

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import check_party_count
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.entries import Sources
from drdv_fl.ledger.ledger import Ledger
from drdv_fl.methods.scorer import Scorer
from drdv_fl.replies.content import Content
from drdv_fl.replies.envelope import Occasion
from drdv_fl.rewards.allocation import Allocation, allocate
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.rule.valuation import Valuation

# The hash of each party's signed reply, by round. Round 0 is before training.
Hashes = dict[int, dict[str, str]]


@dataclass(frozen=True)
class Run:
    """The terms of one run. Call `prepare`, `value`, `allocate` and `record`, in that order.

    Attributes
    ----------
    roster
        None in a rehearsal.
    ledger
        None if nothing is to be stored.

    Raises
    ------
    InputError
        If the roster has more members than the method takes, or they cannot meet the policy.
    """

    scorer: Scorer
    policy: RewardPolicy
    period: str
    roster: Roster | None
    ledger: Ledger | None

    def __post_init__(self) -> None:
        if self.roster:
            check_party_count(len(self.roster.members), self.scorer.method.max_parties)
            self.policy.check_parties(len(self.roster.members))

    @property
    def occasion(self) -> Occasion:
        """What the parties must have signed for."""
        fingerprint = self.roster.fingerprint if self.roster else None
        return Occasion.of(fingerprint, self.scorer.seed, self.period, self.policy.fingerprint)

    def prepare(self) -> None:
        """Make sure, before any work is done, that the draft could be recorded."""
        if self.ledger:
            self.ledger.prepare(self.policy, self.roster)

    def keep(self, reply: bytes) -> str:
        """Store a signed reply for an auditor, and return its hash. Without a ledger, that is empty."""
        return self.ledger.keep(reply) if self.ledger else ""

    def value(self, replies: Mapping[str, Content | Flag]) -> Valuation:
        """Score each party's reply or flag. A roster says who can count as absent, and for how many patients."""
        valuation = self.scorer.value(replies)
        if self.roster is None:
            return valuation
        return valuation.among([member.name for member in self.roster.members]).within(self.roster.agreed_patients)

    def allocate(self, valuation: Valuation, checkpoints: Mapping[int, Valuation] | None = None) -> Allocation:
        return allocate(valuation, self.policy, period=self.period, checkpoints=checkpoints)

    def sources(self, hashes: Hashes) -> Sources:
        """What an auditor needs to score the replies that were kept again."""
        return Sources.of(self.occasion, self.roster, self.scorer.seed, self.scorer.coalitions, hashes)

    def record(self, allocation: Allocation, hashes: Hashes, notes: tuple[str, ...] = ()) -> int:
        """Add the draft to the ledger, and return its entry's number."""
        assert self.ledger
        return self.ledger.record(allocation, notes=notes, sources=self.sources(hashes))
