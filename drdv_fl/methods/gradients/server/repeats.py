"""Rows that occur several times in one party's summary, even with jitter, found by how easily its labels are fitted.

Take the features into a least-squares fit one by one. Among n independent rows, each further feature explains about
1 / n of the noise that is left. If the rows are r copies of n / r patients, it explains r times as much. Real signal
raises that F-ratio too, but it fades from one band of features to the next, and the peers' data shows it as well.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE


@dataclass(frozen=True)
class Fit:
    """A party's own least-squares fit on its first k features, for the k at the edges of some bands.

    Attributes
    ----------
    edges : (bands + 1,)
        Each is twice the one before it, and the last is all the features.
    residuals : (bands + 1,)
        The part of the labels' variance that is left.
    rank : ()
        How many of the features add anything to those before them.
    """

    edges: Tensor
    residuals: Tensor
    rank: Tensor

    @classmethod
    def of(cls, factor: Tensor, features: int) -> "Fit":
        """From the Cholesky factor of the centred Gram matrix of [F | 1 | Y], whose last rows hold each step's gain."""
        gains = factor[features + 1 :].square().sum(0)
        residuals = gains.flip(0).cumsum(0).flip(0) / gains.sum()
        halvings = torch.arange(max(3, (features // RULE.first_band).bit_length()), device=factor.device)
        edges = features // 2 ** halvings.flip(0)
        return cls(edges, residuals[edges], (factor.diagonal()[:features].square() > RULE.rounded_axis).sum())


def count_repeats(fits: Sequence[Fit], rows: Tensor, copies: Tensor, least_noise: Tensor) -> Tensor:
    """How many times each party's rows seem to occur, (parties,). It is 1 unless signal and chance are ruled out.

    `copies`, (parties,), is the same count for rows that are exactly equal, from the tallies. `least_noise`,
    (parties,), is the ratio that noise alone gives if each patient's rows have independent labels.
    """
    starts = fits[0].edges[:-1]
    ends = fits[0].edges[1:]
    residuals = torch.stack([fit.residuals for fit in fits])
    widths = (torch.stack([fit.rank for fit in fits])[:, None].minimum(ends) - starts).clamp(min=0)
    free = rows[:, None] - 1 - starts - widths
    # A band shows something if it has features that count, rows to spare, and noise left to explain.
    usable = (2 * widths >= ends - starts) & (8 * free >= ends) & (residuals[:, :-1] > RULE.least_noise)
    ratios = torch.where(usable, -residuals.diff(dim=1) / widths / (residuals[:, 1:] / free), 0)
    errors = torch.where(usable, (2 / widths + 2 / free).sqrt(), 0)

    at_least = ratios * (-RULE.repeat_margin * errors).exp()
    fading = -ratios.diff(dim=1, prepend=torch.full_like(ratios[:, :1], torch.inf)).clamp(max=0)
    signal = (RULE.repeat_signal * fading).maximum(
        rows[:, None] * _peers_signal(ratios - least_noise[:, None], errors, rows)
    )
    # The last bands that show anything have the least signal. Repeats raise all of them.
    late = usable & (usable.flip(1).cumsum(1).flip(1) <= RULE.repeat_bands)
    lowest = torch.where(late, ratios, torch.inf).amin(1)
    clear = late & (at_least - signal > RULE.repeat_ratio)
    jittered = clear.any(1) & (lowest > RULE.jitter_ratio)

    # Equal rows are repeats only if their labels are equal too, and then they are fitted as easily.
    exact = torch.where((ratios.amax(1) > RULE.repeat_ratio) | (ratios.amax(1) <= 0), copies, 1)
    # The ratio is (rows - k) / (patients - k) after k features. Jitter hides a part of the repeats, so where equal
    # rows do not account for them, they are counted upwards.
    seen = torch.where(clear, rows[:, None] / (ends + free / ratios), 1).amax(1)
    upwards = torch.where(late, ratios.minimum(rows[:, None] / starts), 1).amax(1)
    return torch.where(jittered & ((exact == 1) | (seen > 2 * exact)), upwards, exact)


def _peers_signal(beyond_noise: Tensor, errors: Tensor, rows: Tensor) -> Tensor:
    """The most that real signal adds to a band's ratio for each row, by the other parties' fits, (parties, bands).

    A band that they are too small for gets the figure of the last one that they show.
    """
    precisions = torch.where(errors > 0, (rows[:, None] / errors).square(), 0)
    weighted = precisions * beyond_noise / rows[:, None]
    others = precisions.sum(0) - precisions
    most = ((weighted.sum(0) - weighted) / others).clamp(min=0) + others.rsqrt()
    shown = (errors > 0).sum(0) > (errors > 0)
    return torch.where(shown, most, torch.inf).gather(1, shown.long().cummax(1).indices)
