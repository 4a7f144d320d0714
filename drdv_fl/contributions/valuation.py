"""The result of scoring."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

from drdv_fl.flags import Flag
from drdv_fl.limits import Method
from drdv_fl.notebook import notebook_table

# A ledger records this. A change that moves shares or amounts takes a new number, and the earlier rule is kept.
RULE = 1


@dataclass(frozen=True)
class Valuation:
    """Every party's figures, each a mapping from its name. A score that was not computed for a party is NaN.

    Attributes
    ----------
    shares, held
        The part of the pot that it is paid, and the part that waits for approval. Together they add up to 1.
    intervals
        The 95% interval of its share over other samples of the same hospitals' patients.
    neutral_shares
        The split that `shares` falls back to as far as the labels show no signal.
    size, quality, bonus
        The factors of its score. Size has a mean of 1.
    deviation
        How far the pooled model moves when the party is left out. With Data-OOB, its Data-OOB value instead.
    drge_gain, gain_error
        How much the party lowers the worst-case loss, and the standard error of sampling coalitions.
    banzhaf, leave_one_out
        Its other values in the game whose Shapley value is the DRGE gain.
    helps
        Its Shapley value in lowering the loss on each judge's patients. Beyond 500 judges, only the best paid.
    agreement
        The z-score of its labels against the shared model.
    rows, counted_rows
        The rows in its summary, and what they count for once repeats are discounted.
    overlaps
        About how many rows it shares with each other party, where that is beyond chance.
    flags
        What is wrong with it, if anything. `status` and `reasons` give the same as text.
    evidence : float
        The part of the pot that follows the scores. The rest follows `neutral_shares`.
    judges : tuple of str
        The parties that were scored, each on the patients of all of them.
    absent : tuple of str
        The members that could not be valued because something failed, and whose part a policy may hold.
    specialists : tuple of str
        Those whose share was raised towards their share by rows.
    ridge : float
        That of the deviations; 0 with Data-OOB.
    exact : bool
        Whether every coalition was fitted.
    rehearsal : bool
        Whether the secret and the keys came from a public seed.
    method : "deviation" or "data-oob"
    """

    shares: dict[str, float]
    held: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    neutral_shares: dict[str, float]
    size: dict[str, float]
    quality: dict[str, float]
    bonus: dict[str, float]
    deviation: dict[str, float]
    drge_gain: dict[str, float]
    gain_error: dict[str, float]
    banzhaf: dict[str, float]
    leave_one_out: dict[str, float]
    helps: dict[str, dict[str, float]]
    agreement: dict[str, float]
    rows: dict[str, int]
    counted_rows: dict[str, float]
    overlaps: dict[str, dict[str, int]]
    flags: dict[str, tuple[Flag, ...]]
    evidence: float
    judges: tuple[str, ...]
    absent: tuple[str, ...]
    specialists: tuple[str, ...]
    ridge: float
    exact: bool
    rehearsal: bool
    method: Method = "deviation"

    @property
    def status(self) -> dict[str, str]:
        """Each party's flags joined by "+", or "ok" if it has none."""
        return {name: "+".join(flags) or "ok" for name, flags in self.flags.items()}

    @property
    def reasons(self) -> dict[str, str]:
        return {name: " ".join(flag.reason for flag in flags) for name, flags in self.flags.items()}

    def _repr_html_(self) -> str:
        names = ("rows", "shares", "agreement", "drge_gain", "deviation", "status")
        return notebook_table({name: getattr(self, name) for name in names}, f"Evidence: {self.evidence:.0%}")

    def among(self, members: Container[str]) -> "Valuation":
        """No money is held for a node that is no member, or strangers could empty the pot."""
        return replace(self, absent=tuple(name for name in self.absent if name in members))

    def flagged(self, names: Iterable[str], flag: Flag) -> "Valuation":
        """The same figures, with `flag` added to the parties in `names`."""
        return replace(self, flags=self.flags | {name: (*self.flags[name], flag) for name in names})
