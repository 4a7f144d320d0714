"""From gains and deviations to shares of the pot."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from drdv_fl.contributions.gains import Gains
from drdv_fl.contributions.screen import Pool, learnability

GAIN_POOL = 0.8
PRIOR_REAL = 0.9
EXPECTED_AGREEMENT = 0.7
BEYOND_DOUBT = 0.999
# Log Bayes factors. Shuffled labels pass the first about once in a hundred times.
LEARNABLE = 3
CLEARLY_LEARNABLE = 8


@dataclass(frozen=True)
class Split:
    """Tensors are (parties,)."""

    shares: Tensor
    neutral: Tensor
    real: Tensor  # the probability that a party's labels are real
    evidence: float  # the part of the pot that follows the scores; the rest follows `neutral`


def split(pool: Pool, gains: Gains) -> Split:
    gain, log_real = gains.mean(), logsigmoid(_log_odds_real(pool))
    vouched = pool.judges | (gain > 0)
    # A specialist's patients are unlike its peers', so only its own rows can show that its labels are real.
    settled = (vouched & (log_real > math.log(BEYOND_DOUBT))).tolist()
    own = gain.new_tensor([math.inf if ok else learnability(pool.moments, p) for p, ok in enumerate(settled)])
    log_real = torch.where(own > CLEARLY_LEARNABLE, 0, log_real)
    neutral, real = log_real.softmax(0), log_real.exp()

    # Shuffled labels can have a positive gain, by pulling an overconfident model towards the mean.
    def by_gain(gain: Tensor) -> Tensor:
        return _normalised(real * gain, neutral)

    capped = (vouched | (own > LEARNABLE)) * pool.deviation.clamp(max=pool.deviation.quantile(0.5))
    scored = GAIN_POOL * by_gain(gain) + (1 - GAIN_POOL) * _normalised(real * capped, neutral)
    evidence = _evidence(gains, by_gain, neutral)
    return Split(evidence * scored + (1 - evidence) * neutral, neutral, real, evidence)


def _log_odds_real(pool: Pool) -> Tensor:
    """Bayes' rule for z ~ N(m, 1) against z ~ N(0, 1), where m is what the party's size and its peers predict."""
    rows = pool.moments.rows
    peers = (rows @ pool.correlation - rows * pool.correlation) / (rows.sum() - rows)
    expected = EXPECTED_AGREEMENT * rows.sqrt() * peers.clamp(min=0)
    return math.log(PRIOR_REAL / (1 - PRIOR_REAL)) + pool.z * expected - expected.square() / 2


def _evidence(gains: Gains, by_gain: Callable[[Tensor], Tensor], neutral: Tensor) -> float:
    """The James-Stein weight 1 - noise / spread, at least 0.

    Spread is the squared distance between the split by gain and the neutral one. Noise is the variance of the
    split by gain: the jackknife's over the judges, plus that of sampling coalitions.
    """
    judges, gain = gains.judge_weights.nonzero().flatten().tolist(), gains.mean()
    if len(judges) < 2 or not (gain > 0).any():
        return 0.0
    without = torch.stack([by_gain(gains.mean(without=judge)) for judge in judges])
    noise = (len(judges) - 1) * without.var(0, correction=0).sum()
    noise += (gains.error[gain > 0] / gain.clamp(min=0).sum()).square().sum()
    spread = (by_gain(gain) - neutral).square().sum()
    return float(1 - noise / spread) if spread > noise else 0.0


def _normalised(scores: Tensor, fallback: Tensor) -> Tensor:
    """The positive parts of `scores` scaled to a sum of 1, or `fallback` if there are none."""
    positive = scores.clamp(min=0)
    return torch.where(positive.sum() > 0, positive / positive.sum(), fallback)
