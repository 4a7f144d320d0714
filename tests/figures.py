"""Valuations made up from shares, for tests of the money and the ledger. Nothing here needs torch."""

import math

from drdv_fl import Ledger, RewardPolicy, Valuation, allocate
from drdv_fl.definitions.flags import Flag
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.entries import Sources
from drdv_fl.rule.valuation import Semivalues

KINDS = {"absent": Flag.NO_REPLY, "overlap": Flag.OVERLAP, "doubtful": Flag.DOUBTFUL_LABELS}
HELD_PARTS = {Flag.OVERLAP: 0.5, Flag.DOUBTFUL_LABELS: 1}
POLICY = RewardPolicy(1000, "EUR")


def valuation(weights, rehearsal=False, **kinds):
    """`kinds` lists the parties of each kind. An overlap holds half a share, and doubt all of it."""
    flags = {name: tuple(KINDS[kind] for kind in kinds if name in kinds[kind]) for name in weights}
    weights = {name: weight * (Flag.NO_REPLY not in flags[name]) for name, weight in weights.items()}
    earned = {name: weight / math.fsum(weights.values()) for name, weight in weights.items()}
    parts = {name: max((HELD_PARTS.get(flag, 0) for flag in flags[name]), default=0) for name in weights}
    held = {name: share * parts[name] for name, share in earned.items()}
    shares = {name: share - held[name] for name, share in earned.items()}
    judges = tuple(sorted(name for name, share in shares.items() if share))

    def score(figure):
        return {name: figure(earned[name]) if name in judges else math.nan for name in weights}

    gains = score(lambda share: share - 0.1)
    return Valuation(
        shares=shares,
        held=held,
        intervals={name: (0.9 * share, min(1.0, 1.1 * share)) for name, share in shares.items()},
        neutral_shares={name: (name in judges) / len(judges) for name in weights},
        **dict.fromkeys(["information", "quality", "agreement", "counted_rows"], score(lambda _: 1.0)),
        drge_gain=gains,
        deviation=score(math.sqrt),
        gain_error=score(lambda _: 0.0),
        helps={name: dict.fromkeys(judges if name in judges else (), share) for name, share in earned.items()},
        **{count: {name: 100 * (name in judges) for name in weights} for count in ("rows", "patients")},
        overlaps={name: {} for name in weights},
        flags=flags,
        evidence=0.9,
        judges=judges,
        absent=tuple(sorted(kinds.get("absent", ()))),
        specialists=(),
        ridge=1.0,
        rehearsal=rehearsal,
        play=lambda: Semivalues(gains, gains, gains, score(lambda _: 0.0), exact=True),
    )


def draft(ledger, period, weights=None, policy=POLICY, roster=None, **settings):
    """Record a run. It is a rehearsal unless `roster`, a file, is given."""
    scores = valuation(weights or {"a": 5, "b": 3, "c": 2}, rehearsal=roster is None, **settings)
    sources = None
    if roster:
        members = Roster.load(roster)
        sources = Sources(
            consortium=members.fingerprint, period=period, roster=members, seed=0, coalitions=1, summaries={}
        )
    return ledger.record(allocate(scores, policy, period=period), sources=sources)


def three_entries(folder):
    """An approved 2026, then a draft of 2027."""
    ledger = Ledger(folder)
    ledger.approve(draft(ledger, "2026"), by="the treasurer")
    draft(ledger, "2027")
    return ledger
