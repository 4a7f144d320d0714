"""The part of a scored party's share that is held for a decision. Holding it gives nobody else any more."""

from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.rule.peers import peers_quantile
from drdv_fl.rule.shrinkage import Rates


@dataclass(frozen=True)
class Holds:
    """Parts of the scored parties' pot, and which of them each flag is raised for. Tensors are (parties,)."""

    earned: Tensor  # adds up to 1
    paid: Tensor
    flags: dict[Flag, Tensor]


def hold(rates: Rates, expected: Tensor, unexplained: Tensor, repeats: Tensor, shared: Tensor) -> Holds:
    """Split the pot, and hold what rests on labels that are too clean, on repeated rows or on shared ones.

    Parameters
    ----------
    rates
        With each party's repeats counted once.
    expected : (parties,)
        The rate that its classes would earn in anyone's hands.
    unexplained, repeats, shared : (parties,)
        The part of its labels' variance that is noise, how many times its rows occur, and the part of them that
        other parties hold too.
    """
    shares = rates.shares()
    too_clean = _too_clean(rates, expected, unexplained) & (shares > rates.neutral)
    # Should the repeats prove to be different patients, each of them has earned its pay.
    earned = shares * repeats / (shares * repeats).sum()
    paid = torch.where(repeats > 1, earned.minimum(shares), earned)
    paid = paid * torch.where(too_clean, rates.neutral / shares, 1)
    # Nothing shows who copied whom, so the pay for shared rows is held on both sides. A copy also lends a party its
    # peer's rate and balance of cases, so the same part of what is left is held again.
    paid = paid * (1 - shared).clamp(min=0).square()
    return Holds(
        earned, paid, {Flag.CLEAN_LABELS: too_clean, Flag.REPEATED_ROWS: repeats > 1, Flag.OVERLAP: shared > 0}
    )


def _too_clean(rates: Rates, expected: Tensor, unexplained: Tensor) -> Tensor:
    """Labels that a model wrote have far more signal for their noise than those of the best peers."""
    noise = unexplained.clamp(min=RULE.clean_noise).sqrt()
    measured = rates.errors.isfinite()
    peers = peers_quantile(torch.where(measured, rates.rates.clamp(min=1) / noise, torch.nan), 0.75)
    # Easy or rare classes explain a high rate by themselves.
    explained = expected.clamp(min=1)
    at_least = (rates.rates - RULE.clean_margin * rates.errors) / explained
    return (at_least / noise > RULE.clean_ratio * peers) & (rates.drawn() / explained > RULE.clean_gain)
