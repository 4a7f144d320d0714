"""From gains and deviations to shares of the pot."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from drdv_fl.contributions.gains import Gains
from drdv_fl.contributions.screen import Pool, is_learnable

GAIN_POOL = 0.8
PRIOR_REAL = 0.9
EXPECTED_AGREEMENT = 0.7


@dataclass(frozen=True)
class Split:
    """Tensors are (parties,)."""

    shares: Tensor
    neutral: Tensor
    real: Tensor  # the probability that a party's labels are real
    evidence: float  # the part of the pot that follows the scores; the rest follows `neutral`


def split(pool: Pool, gains: Gains) -> Split:
    log_real = logsigmoid(_log_odds_real(pool))
    neutral = log_real.softmax(0)
    gain = gains.mean()
    evidence = _evidence(gains, neutral)
    if evidence == 0:
        return Split(neutral, neutral, log_real.exp(), evidence)

    proven = (pool.judges | (gain > 0)).tolist()
    eligible = gain.new_tensor([ok or is_learnable(pool.moments, party) for party, ok in enumerate(proven)])
    capped = eligible * pool.deviation.clamp(max=pool.deviation.quantile(0.5))
    scored = GAIN_POOL * _normalised(gain, neutral) + (1 - GAIN_POOL) * _normalised(capped, neutral)
    return Split(evidence * scored + (1 - evidence) * neutral, neutral, log_real.exp(), evidence)


def _log_odds_real(pool: Pool) -> Tensor:
    """Bayes' rule for z ~ N(m, 1) against z ~ N(0, 1), where m is what the party's size and its peers predict."""
    peers = pool.correlation.repeat(len(pool.moments), 1).fill_diagonal_(torch.nan).nanquantile(0.5, dim=1)
    expected = EXPECTED_AGREEMENT * pool.moments.rows.sqrt() * peers.clamp(min=0)
    return math.log(PRIOR_REAL / (1 - PRIOR_REAL)) + pool.z * expected - expected.square() / 2


def _evidence(gains: Gains, neutral: Tensor) -> float:
    """The James-Stein weight 1 - noise / spread, at least 0.

    Spread is the squared distance between the split by gain and the neutral one. Noise is the variance of the
    split by gain: the jackknife's over the judges, plus that of sampling coalitions.
    """
    judges, gain = gains.judge_weights.nonzero().flatten().tolist(), gains.mean()
    if len(judges) < 2 or not (gain > 0).any():
        return 0.0
    without = torch.stack([_normalised(gains.mean(without=judge), neutral) for judge in judges])
    noise = (len(judges) - 1) * without.var(0, correction=0).sum()
    noise += (gains.error[gain > 0] / gain.clamp(min=0).sum()).square().sum()
    spread = (_normalised(gain, neutral) - neutral).square().sum()
    return float(1 - noise / spread) if spread > noise else 0.0


def _normalised(scores: Tensor, fallback: Tensor) -> Tensor:
    """The positive parts of `scores` scaled to a sum of 1, or `fallback` if there are none."""
    positive = scores.clamp(min=0)
    return torch.where(positive.sum() > 0, positive / positive.sum(), fallback)
