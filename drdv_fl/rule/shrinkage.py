"""Drawing each party's value towards the split by information, as far as the difference is noise.

A party's *rate* is its value for a unit of information, over the consortium's. The common rate is 1.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE

# These set only the intervals, and so are no part of the rule.
RESAMPLES = 400
TAILS = (0.025, 0.975)


@dataclass(frozen=True)
class Rates:
    """What was measured. Tensors are (parties,), and `rates` may have more axes in front.

    Attributes
    ----------
    neutral
        The split by information.
    rates, errors
        Each rate and its standard error. The error is infinite where nothing could be measured.
    signal : ()
        How far the values count at all, from 0 to 1. It is 0 while their total could be noise.
    """

    neutral: Tensor
    rates: Tensor
    errors: Tensor
    signal: Tensor

    @classmethod
    def of(cls, values: Tensor, errors: Tensor, information: Tensor) -> "Rates":
        measured = errors > 0
        total = values.sum()
        signal = (1 - RULE.signal_z**2 * errors.square().sum() / total.square()).nan_to_num(0).clamp(min=0)
        signal = torch.where(total > 0, signal, 0)
        usual = total * information / (information * measured).sum()
        known = measured & (signal > 0)
        rates = torch.where(known, values / usual, 1)
        return cls(information / information.sum(), rates, torch.where(known, errors / usual, torch.inf), signal)

    def raised(self, top_ups: Tensor) -> "Rates":
        """With `top_ups` added. The other parties pay for them, in proportion to their information."""
        others = top_ups == 0
        cost = (self.neutral @ top_ups / (self.neutral * others).sum()).nan_to_num(0, 0)
        # A top-up can be most of the pot. Taken in proportion to the rates, it sends none of them below 0.
        others_rate = self.neutral @ (self.rates * others) / (self.neutral * others).sum()
        scale = torch.where(others, (1 - cost / others_rate).nan_to_num(1).clamp(RULE.class_floor / 2, 1), 1)
        return replace(self, rates=scale * self.rates + top_ups, errors=scale * self.errors)

    @property
    def evidence(self) -> Tensor:
        """The part of the pot that follows the values where the parties' rates really differ, ()."""
        return self.signal * self.neutral @ self._weights(max(RULE.spreads))

    def drawn(self) -> Tensor:
        """The rates to pay by, with the shape of `rates`. One that is 0 or less marks harmful data.

        This is a random-effects model: the true rates spread around 1 by some amount, which is weighed by how well it
        explains the measured ones. Parties that look alike are so paid by information, and those that differ by more
        than noise are paid by their values.
        """
        spreads = (0, *RULE.spreads)
        priors = [RULE.alike, *[(1 - RULE.alike) / len(RULE.spreads)] * len(RULE.spreads)]
        log_chances = [np.log(prior) + self._log_likelihood(x) for prior, x in zip(priors, spreads, strict=True)]
        weights = torch.stack(log_chances, dim=-1).softmax(-1) @ torch.stack(list(map(self._weights, spreads)))
        # One very poor party among many alike must not hide behind them (limited translation: Efron and Morris, 1971).
        departures = (weights * (self.rates - 1)).minimum(self.rates - 1 + RULE.max_raise * self.errors)
        return 1 + self.signal * departures

    def shares(self) -> Tensor:
        """Each party's part of the pot, with the shape of `rates`."""
        earned = self.neutral * self.drawn().clamp(min=0)
        return earned / earned.sum(-1, keepdim=True)

    def intervals(self, information_errors: Tensor, generator: np.random.Generator) -> Tensor:
        """The 95% interval of each share over other samples of patients, as factors on the share, (parties, 2).

        The rates and the information are moved by their standard errors, and the pot is split again.
        """
        noise = torch.from_numpy(generator.standard_normal((2, RESAMPLES, len(self.neutral)))).to(self.neutral)
        rates = self.rates + self.errors.nan_to_num(posinf=0) * noise[0]
        rates = rates + (self.neutral @ self.rates - rates @ self.neutral)[:, None]
        shares = replace(self, rates=rates).shares() * (information_errors * noise[1]).exp()
        factors = shares / shares.sum(1, keepdim=True) / self.shares()
        low, high = (factors.nan_to_num(1, 1).quantile(tail, dim=0) for tail in TAILS)
        return torch.stack([low.clamp(max=1), high.clamp(min=1)], dim=1)

    def _weights(self, spread: float) -> Tensor:
        """The part of each rate's departure from 1 that is real, if the true rates spread by that much.

        Most parties get the same weight, by the typical variance. Pay is then a sum over patients, and a poor party
        cannot blur its rate by posing as several. Only a much noisier party goes by its own variance.
        """
        variances = self.errors.square()
        measured = self.neutral * variances.isfinite()
        typical = (measured @ variances.nan_to_num(posinf=0) / measured.sum()).nan_to_num(0)
        return spread**2 / (spread**2 + (RULE.own_error_part * variances).maximum(typical))

    def _log_likelihood(self, spread: float) -> Tensor:
        """The restricted log likelihood of the rates, up to a constant, if the true ones spread by that much."""
        precisions = 1 / (spread**2 + self.errors.square())
        mean = (self.rates @ precisions / precisions.sum()).nan_to_num(1)
        misfit = (self.rates - mean[..., None]).square() @ precisions
        scale = precisions.log().nan_to_num(neginf=0).sum() - precisions.sum().log().nan_to_num(neginf=0)
        return (scale - misfit) / 2
