"""The result of scoring."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.flags import REMEDIES, Flag
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.rule.notebook import notebook_table


@dataclass(frozen=True)
class Semivalues:
    """The values of whole parties in lowering the DRGE, by name. They are NaN for a party that was not scored."""

    shapley: dict[str, float]
    banzhaf: dict[str, float]
    leave_one_out: dict[str, float]
    error: dict[str, float]  # the standard error of the Shapley value, from sampling coalitions
    exact: bool  # whether every coalition was fitted


@dataclass(frozen=True)
class Valuation:
    """Every party's figures, each a mapping from its name. A score that was not computed for a party is NaN.

    Attributes
    ----------
    shares, held
        The part of the pot that it is paid, and the part that is held for a decision. Together they add up to 1.
    intervals
        The 95% interval of its share over other samples of the same hospitals' patients.
    information, neutral_shares
        What it would be paid by if all data were alike, and its part of the pot by that.
    quality
        Its share, with what is held, over its neutral share.
    drge_gain, gain_error
        Its patients' part of the fall in DRGE, and the standard error of that. With Data-OOB, its part of the
        labels' variance that is explained out of bag.
    next_gain, last_gain
        The expected fall in DRGE from 100 more patients of its own, and from all its patients if it joins last. Only
        the parties that were scored by gradient features have these.
    deviation
        How far the pooled model moves when the party is left out. With Data-OOB, its mean Data-OOB value instead.
    helps
        How much it lowers the loss on each judge's patients. Beyond 500 judges, only the best paid.
    agreement
        The z-score of its labels against the shared model.
    rows, patients
        The rows in its summary, and the patients that the site counted among them.
    counted_rows
        How many of those patients seem to the server to be distinct.
    lacking
        The columns of the schema that its table does not have.
    overlaps
        About how many rows it shares with each other party, where that is beyond chance.
    flags
        What is wrong with it, if anything. `status` and `reasons` give the same as text.
    evidence : float
        The part of the pot that follows the values where the parties really differ. The rest follows
        `neutral_shares`, and so does more if they look alike.
    judges : tuple of str
        The parties that were scored, each on the patients of all of them.
    absent : tuple of str
        The members that could not be valued because something failed, and whose part a policy may hold.
    specialists : tuple of str
        Those whose pay was raised to the floor of their classes.
    ridge : float
        That of the deviations; 0 with Data-OOB.
    rehearsal : bool
        Whether the secret and the keys came from a public seed.
    method : "deviation" or "data-oob"
    rule : int
        The number of the rule that gave these figures.
    earlier_scores : dict
        By name, the further scores that an earlier rule recorded.
    play : callable or None
        Computes `semivalues`. It is None in a ledger entry whose policy did not need them.
    """

    shares: dict[str, float]
    held: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    information: dict[str, float]
    neutral_shares: dict[str, float]
    quality: dict[str, float]
    drge_gain: dict[str, float]
    gain_error: dict[str, float]
    deviation: dict[str, float]
    helps: dict[str, dict[str, float]]
    agreement: dict[str, float]
    rows: dict[str, int]
    patients: dict[str, int]
    counted_rows: dict[str, float]
    overlaps: dict[str, dict[str, int]]
    flags: dict[str, tuple[Flag, ...]]
    evidence: float
    judges: tuple[str, ...]
    absent: tuple[str, ...]
    specialists: tuple[str, ...]
    ridge: float
    rehearsal: bool
    method: str = "deviation"
    rule: int = RULE.number
    next_gain: dict[str, float] = field(default_factory=dict)
    last_gain: dict[str, float] = field(default_factory=dict)
    lacking: dict[str, tuple[str, ...]] = field(default_factory=dict)
    earlier_scores: dict[str, dict[str, float]] = field(default_factory=dict)
    play: Callable[[], Semivalues] | None = field(default=None, compare=False, repr=False)

    @cached_property
    def semivalues(self) -> Semivalues:
        """They take a model for each coalition, so they are computed when they are first read."""
        if self.play is None:
            raise InputError(
                "The Shapley, Banzhaf and leave-one-out values of whole parties were not recorded with these scores, "
                "and there are no summaries to compute them from. Value the parties again."
            )
        return self.play()

    @property
    def shapley(self) -> dict[str, float]:
        return self.semivalues.shapley

    @property
    def banzhaf(self) -> dict[str, float]:
        return self.semivalues.banzhaf

    @property
    def leave_one_out(self) -> dict[str, float]:
        return self.semivalues.leave_one_out

    @property
    def exact(self) -> bool:
        return self.semivalues.exact

    @property
    def status(self) -> dict[str, str]:
        """Each party's flags joined by "+", or "ok" if it has none."""
        return {name: "+".join(flags) or "ok" for name, flags in self.flags.items()}

    @property
    def reasons(self) -> dict[str, str]:
        """What each party's flags mean and, where they hold money, what it can do."""
        return {name: " ".join(map(_explained, flags)) for name, flags in self.flags.items()}

    def _repr_html_(self) -> str:
        names = ("rows", "patients", "neutral_shares", "shares", "held", "agreement", "drge_gain", "status")
        return notebook_table({name: getattr(self, name) for name in names}, f"Evidence: {self.evidence:.0%}")

    def among(self, members: Container[str]) -> "Valuation":
        """No money is held for a node that is no member, or strangers could empty the pot."""
        return replace(self, absent=tuple(name for name in self.absent if name in members))

    def withheld(self, names: Iterable[str], flag: Flag) -> "Valuation":
        """With `flag` added to the parties in `names`, and all their pay held."""
        chosen = list(names)
        return replace(
            self,
            shares=self.shares | dict.fromkeys(chosen, 0.0),
            held=self.held | {name: self.held[name] + self.shares[name] for name in chosen},
            intervals=self.intervals | dict.fromkeys(chosen, (0.0, 0.0)),
            flags=self.flags | {name: (*self.flags[name], flag) for name in chosen},
        )

    def within(self, agreed: Mapping[str, int]) -> "Valuation":
        """With the pay held for the patients that a party brought beyond its `agreed` number.

        It is paid what it would get with that number, at its own rate. So if the others share what is held, they get
        back what the further patients took from them.
        """
        kept = {
            name: most / self.counted_rows[name]
            for name, most in agreed.items()
            if self.shares.get(name) and self.counted_rows[name] > most
        }
        pot = 1 - sum(self.shares[name] * (1 - part) for name, part in kept.items())
        factors = {name: min(1.0, part / pot) for name, part in kept.items()}
        paid = {name: factor * self.shares[name] for name, factor in factors.items()}
        intervals = {name: (x * self.intervals[name][0], x * self.intervals[name][1]) for name, x in factors.items()}
        return replace(
            self,
            shares=self.shares | paid,
            held=self.held | {name: self.held[name] + self.shares[name] - paid[name] for name in paid},
            intervals=self.intervals | intervals,
            flags=self.flags | {name: (*self.flags[name], Flag.OVER_AGREED) for name in paid},
        )


def _explained(flag: Flag) -> str:
    return f"{flag.reason} {REMEDIES[flag]}" if flag in REMEDIES else flag.reason
