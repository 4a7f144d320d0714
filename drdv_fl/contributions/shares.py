"""From agreement, size and gain to shares of the pot."""

from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.contributions.agreement import Agreement
from drdv_fl.contributions.ramp import ramp
from drdv_fl.limits import Method

SIZE_POWER = 0.25
# Under Data-OOB the gains rest on what the judges report, and smooth labels from a model raise them.
FULL_QUALITY = {"deviation": (0.9, 1.3), "data-oob": (0.9, 1.2)}  # effects, relative to the peers', paid in full
GAIN_POWERS = {"deviation": 0.5, "data-oob": 0.25}
MAX_GAIN_SCORE = 2
HALF_EVIDENCE = 16  # the mean squared z at which half the pot follows the scores
# Nobody else can confirm a specialist's fine detail, so it passes for repeats. Its floor counts them in this range.
SPECIALIST_REPEATS = (2, 2.7)
SPECIALIST_EFFECT = (0.5, 0.75)  # relative to the peers': no floor, and the whole floor


@dataclass(frozen=True)
class Holdings:
    """What each party brings, whatever the method. Tensors are (parties,)."""

    rows: Tensor
    repeats: Tensor  # how many times its rows occur in its own data
    counted: Tensor  # its rows once repeats are discounted
    balance: Tensor
    specialism: Tensor


@dataclass(frozen=True)
class Split:
    """Tensors are (parties,)."""

    shares: Tensor
    neutral: Tensor
    size: Tensor
    quality: Tensor
    bonus: Tensor
    raised: Tensor  # whether it is a specialist that was lifted to its floor
    evidence: Tensor  # the part of the pot that follows the scores, (); the rest follows `neutral`


def split(holdings: Holdings, agreement: Agreement, gains: Tensor, method: Method) -> Split:
    special, varies = holdings.specialism, agreement.varies
    real = torch.where(varies, agreement.real, agreement.real.maximum(special)).clamp(min=1e-300)

    size = (holdings.counted * torch.where(varies, holdings.balance.square(), 1)) ** SIZE_POWER
    low, high = FULL_QUALITY[method]
    # Labels far more predictable than the peers' are what a model would make.
    quality = (agreement.relative / low).clamp(1e-6, 1) * (high / agreement.relative).clamp(max=1).square()
    score = ((gains - gains.mean()) / gains.square().mean().sqrt()).nan_to_num(0.0)
    bonus = (GAIN_POWERS[method] * score.clamp(-MAX_GAIN_SCORE, MAX_GAIN_SCORE)).exp()

    evidence = agreement.signal / (agreement.signal + HALF_EVIDENCE)
    neutral = _normalised(real)
    shares = evidence * _normalised(real * size * quality * bonus) + (1 - evidence) * neutral
    rows = holdings.rows.lerp(holdings.counted, ramp(holdings.repeats, *SPECIALIST_REPEATS))
    floors = special * real * ramp(agreement.relative, *SPECIALIST_EFFECT) * _normalised(rows)
    return Split(lift(shares, floors), neutral, size / size.mean(), quality, bonus, shares < floors, evidence)


def lift(shares: Tensor, floors: Tensor) -> Tensor:
    """`shares`, with each lifted to its floor and the others scaled down alike. The floors add up to at most 1."""
    lifted = torch.zeros_like(shares, dtype=torch.bool)
    while (short := ~lifted & (shares < floors - 1e-12)).any():
        lifted |= short
        shares = torch.where(lifted, floors, shares * (1 - floors[lifted].sum()) / shares[~lifted].sum())
    return shares


def _normalised(scores: Tensor) -> Tensor:
    return scores / scores.sum()
