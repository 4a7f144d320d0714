"""Whether each party's labels are real. A party whose labels fail is set aside, and moves nobody else's rate."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.outcomes.kinds import outcome_for
from drdv_fl.rule.measurements import Consortium


@dataclass(frozen=True)
class Screening:
    """`pool` are the parties that passed, and `agreement` has the z-score of each one that was tested."""

    pool: list[int]
    doubts: dict[int, Flag]
    agreement: dict[int, float]

    @property
    def contested(self) -> bool:
        """Whether as many parties contradict the pool as are in it. Nothing then shows which side is right."""
        return list(self.doubts.values()).count(Flag.CONTRARY_LABELS) >= len(self.pool)


def screen(consortium: Consortium) -> Screening:
    """Parties leave a few at a time, worst first, since a bad one makes honest ones look bad too."""
    doubts = dict(consortium.outlying)
    pool = [party for party in range(len(consortium.names)) if party not in doubts]
    labels = consortium.labels.select(pool)
    lacking = outcome_for(labels).lacks_cases(labels).tolist()
    doubts |= {party: Flag.ONE_CLASS for party, lacks in zip(pool, lacking, strict=True) if lacks}
    agreement: dict[int, float] = {}
    while len(pool := [party for party in pool if party not in doubts]) > 1:
        z, log_odds = _agreement(consortium, pool).tolist()
        agreement.update(zip(pool, z, strict=True))
        failing = [party for party, odds in zip(pool, log_odds, strict=True) if odds < 0]
        if not failing:
            break
        for party in sorted(failing, key=agreement.__getitem__)[: math.isqrt(len(pool)) // 2 or 1]:
            doubts[party] = Flag.CONTRARY_LABELS if agreement[party] < RULE.contrary_z else Flag.DOUBTFUL_LABELS
    return Screening(pool, doubts, agreement)


def _agreement(consortium: Consortium, pool: list[int]) -> Tensor:
    """The z-score of each party's labels, and the log odds that they are real, (2, pool)."""
    labels = consortium.labels.select(pool)
    outcome = outcome_for(labels)
    found = consortium.measurer.correlations(pool, outcome)
    coverage = outcome.coverage(labels)

    # A number may follow another law at another hospital, so there its own patients may vouch for it. A class means
    # the same everywhere, so the peers must recognise it as far as they hold it too.
    by_peers = torch.zeros_like(coverage) if outcome.own_means else coverage
    z = found.shared.lerp(found.peers, by_peers) * found.precision
    # A party can fit labels that run against its peers' in a corner of the inputs that it has to itself.
    against = coverage * found.peers * found.precision
    z = torch.where(against < RULE.contrary_z, against, z)

    # Where cases are rare, the same effect gives a lower correlation, in proportion to the features' scale.
    scales = outcome.feature_scales(labels) * labels.varies
    effects = labels.votes * scales * found.shared
    weights = labels.votes * scales.square()
    others_effect = ((effects.sum() - effects) / (weights.sum() - weights)).nan_to_num(0, 0, 0).clamp(min=0)
    usual = (others_effect * scales).tanh()
    expected = RULE.honest_effect * usual.lerp(usual.minimum(found.foreseen), by_peers) * found.precision

    log_odds = math.log(RULE.odds_per_party * len(pool)) + _log_likelihood_ratio(z, expected)
    return torch.stack([z, torch.where(z < RULE.contrary_z, -1, log_odds)])


def _log_likelihood_ratio(z: Tensor, expected: Tensor) -> Tensor:
    """Of z ~ N(expected, 1 + (spread * expected)^2), for real labels, against z ~ N(0, 1), for shuffled ones."""
    extra = (RULE.honest_spread * expected).square()
    z = z.maximum((-expected / extra).nan_to_num(0))  # below this, the wider curve would rise again
    return (z.square() - (z - expected).square() / (1 + extra) - extra.log1p()) / 2
