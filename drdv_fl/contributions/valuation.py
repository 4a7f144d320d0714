"""The whole scoring pipeline, and its result."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from torch import Tensor

from drdv_fl.arrays import Device, resolve_device
from drdv_fl.contributions.admission import admit
from drdv_fl.contributions.gains import drge_gains
from drdv_fl.contributions.games import is_exact
from drdv_fl.contributions.moments import stack
from drdv_fl.contributions.screen import screen
from drdv_fl.contributions.shares import split
from drdv_fl.flags import Flag
from drdv_fl.limits import COALITIONS
from drdv_fl.summary.summary import Summary

DOUBTFUL_BELOW = 0.5


@dataclass(frozen=True)
class Valuation:
    """Every party's figures, each a mapping from its name. A party that was not valued has NaN for its scores.

    Attributes
    ----------
    shares
        The part of the pot, adding up to 1.
    neutral_shares
        The split that `shares` falls back to as far as the gains are noise.
    deviation
        How far the pooled model moves when the party is left out.
    drge_gain, gain_error
        How much the party lowers the judges' worst-case loss, and the standard error of sampling coalitions.
    agreement
        The z-score of its labels against the other parties' model.
    rows
        The rows in its summary.
    flags
        What is wrong with it, if anything. `status` and `reasons` give the same as text.
    evidence : float
        The part of the pot that follows the scores. The rest follows `neutral_shares`.
    judges : tuple of str
        The parties on whose rows the others were scored.
    ridge : float
    exact : bool
        Whether every coalition was fitted.
    rehearsal : bool
        Whether the secret and the keys came from a public seed.
    """

    shares: dict[str, float]
    neutral_shares: dict[str, float]
    deviation: dict[str, float]
    drge_gain: dict[str, float]
    gain_error: dict[str, float]
    agreement: dict[str, float]
    rows: dict[str, int]
    flags: dict[str, tuple[Flag, ...]]
    evidence: float
    judges: tuple[str, ...]
    ridge: float
    exact: bool
    rehearsal: bool

    @property
    def status(self) -> dict[str, str]:
        """Each party's flags joined by "+", or "ok" if it has none."""
        return {name: "+".join(flags) or "ok" for name, flags in self.flags.items()}

    @property
    def reasons(self) -> dict[str, str]:
        return {name: " ".join(flag.reason for flag in flags) for name, flags in self.flags.items()}

    def flagged(self, names: Iterable[str], flag: Flag) -> "Valuation":
        """The same figures, with `flag` added to the parties in `names`."""
        return replace(self, flags=self.flags | {name: (*self.flags[name], flag) for name in names})


def value_summaries(
    replies: Mapping[str, Summary | Flag],
    *,
    rehearsal: bool,
    seed: int = 0,
    coalitions: int = COALITIONS,
    device: Device = "auto",
) -> Valuation:
    """Score what the parties sent: a summary each, or the reason why there is none."""
    summaries, flagged = admit(replies)
    moments = stack(list(summaries.values()), resolve_device(device))
    rows = dict(zip(summaries, moments.rows.tolist(), strict=True))
    pool = screen(moments)
    names = [name for position, name in enumerate(summaries) if position in pool.parties]
    flagged |= {name: Flag.CONTRARY_LABELS for name in summaries if name not in names}

    gains = drge_gains(pool, coalitions, seed)
    result = split(pool, gains)

    def by_name(figures: Tensor, otherwise: float = math.nan) -> dict[str, float]:
        return dict.fromkeys(sorted(replies), otherwise) | dict(zip(names, figures.tolist(), strict=True))

    flagged |= {name: Flag.DOUBTFUL_LABELS for name, real in by_name(result.real).items() if real < DOUBTFUL_BELOW}
    return Valuation(
        shares=by_name(result.shares, 0.0),
        neutral_shares=by_name(result.neutral, 0.0),
        deviation=by_name(pool.deviation),
        drge_gain=by_name(gains.mean()),
        gain_error=by_name(gains.error),
        agreement=by_name(pool.z),
        rows={name: int(rows.get(name, 0)) for name in sorted(replies)},
        flags={name: (flagged[name],) if name in flagged else () for name in sorted(replies)},
        evidence=result.evidence,
        judges=tuple(name for name, judge in by_name(pool.judges, 0.0).items() if judge),
        ridge=pool.ridge,
        exact=is_exact(len(names), coalitions),
        rehearsal=rehearsal,
    )
