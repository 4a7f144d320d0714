"""Rows that are counted twice, within a party or between two, found by the label noise that they share.

Along the minor axes of the features, F'Y is mostly a sum of label noise. Independent rows give it a known size, and
no likeness between parties. A copy brings its original's noise with it, even if its inputs were jittered.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.contributions.moments import trace
from drdv_fl.contributions.ramp import ramp
from drdv_fl.contributions.stack import Stack

MIN_RANK = 96  # fewer axes leave too few on which labels are only noise
MAJOR_AXES = 128
FAR_AXES = 0.6  # of the minor ones
# Distinct rows for each feature. Many carry real signal far down the axes, and few leave only jitter on the far ones.
LARGE_PARTY = (0.4, 0.9)
ROWS_PER_FITTED_AXIS = 8
SPANNED_ABOVE = 0.1
MAX_PEER_SCALE = 8
MAX_SURCHARGE = 2
# Standard errors. There are many more pairs than parties.
REPEAT_MARGIN = 3
PAIR_MARGIN = 6


@dataclass(frozen=True)
class Echoes:
    excess: Tensor  # a party's noise over that of independent rows, (parties,)
    error: Tensor  # the relative standard error of that, (parties,)
    shared: Tensor  # rows that two parties share, 0 unless beyond chance, (parties, parties)

    @property
    def repeats(self) -> Tensor:
        """How many times a party's rows occur in its own data, at least 1."""
        return (self.excess - REPEAT_MARGIN * self.error).clamp(min=1)

    @property
    def discount(self) -> Tensor:
        """What one row counts for.

        Jitter hides some repeats, so those that show bear a surcharge. Its limit keeps rows * discount from falling
        with the rows of a large honest party, whose fine detail passes for repeats.
        """
        return 1 / (self.repeats * self.repeats.clamp(max=MAX_SURCHARGE))


def find_echoes(parties: Stack, values: Tensor, axes: Tensor) -> Echoes:
    """`values` and `axes` are the eigenpairs of the parties' F'F, pooled by their votes."""
    moments, rows, rank = parties.thin, parties.rows, len(values)
    if rank < MIN_RANK:
        return Echoes(torch.ones_like(rows), torch.zeros_like(rows), rows.new_zeros(len(rows), len(rows)))
    count, votes = min(MAJOR_AXES, rank // 3), moments.votes.sum()
    major, minor = axes[:, :count] * (votes / values[:count]).sqrt(), axes[:, count:]
    # Two bands of weights on the minor axes, all and far. Each evens out its axes, except the very weakest.
    bands = 1 / (values[count:] + values[[min(rank - 1, int(votes) // 4), rank * 9 // 10], None])
    bands[1, : int((1 - FAR_AXES) * (rank - count))] = 0
    strengths = bands * values[count:]
    errors = (2 * strengths.square().sum(1)).sqrt() / strengths.sum(1)

    noise, expected = _noise(parties, major, minor * bands[:, None] @ minor.T)
    noise = minor.T @ noise
    scale = torch.where((expected > 0) & (moments.balance > 0), expected.rsqrt(), 0)
    products = torch.einsum("pac,ba,qac->bpq", noise, bands, noise)

    # Real signal adds to a party's own product too. As far as the peers show the same, it is taken off.
    own = products.diagonal(dim1=1, dim2=2)
    confirmed = (products.sum(2) - own) * (rows / (rows.sum() - rows)).clamp(max=MAX_PEER_SCALE)
    excess = (own - confirmed.clamp(min=0)) * scale.square()
    large = ramp(rows / excess[0].clamp(min=1) / len(axes), *LARGE_PARTY)

    # By Cauchy-Schwarz, signal cannot add more to a pair's product than to each one's own.
    signal = (own[0] * scale[0].square() - 1).clamp(min=0).sqrt()
    likeness = (products[0] * scale[0].outer(scale[0]) - signal.outer(signal)).fill_diagonal_(0)
    sizes = (1 + signal.square()).sqrt()
    shared = torch.where(likeness > PAIR_MARGIN * errors[0] * sizes.outer(sizes), likeness * rows.outer(rows).sqrt(), 0)
    return Echoes(excess[0].lerp(excess[1], large), errors[0].lerp(errors[1], large), shared)


def _noise(parties: Stack, major: Tensor, metrics: Tensor) -> tuple[Tensor, Tensor]:
    """F'R for the residuals R of each party's least-squares fit on some axes, and its expected square in `metrics`.

    The pooled features have a mean square of 1 on each of the `major` axes. Returns (parties, width, outputs) and
    (metrics, parties).
    """
    thin, sums = parties.thin, parties.thin.gram[:, :, 0]
    means, labels = sums / thin.rows[:, None], thin.cross[:, -1:]
    noise = thin.cross - means[:, :, None] * labels
    squares = trace(thin.square) - labels.square().sum((1, 2)) / thin.rows
    expected, eye = sums.new_empty(len(metrics), len(sums)), major.new_ones(major.shape[1]).diag()
    for party, (gram, rows) in enumerate(zip(parties, thin.rows.tolist(), strict=True)):
        reach = major.T @ gram.addr_(sums[party], means[party], alpha=-1)
        inner = reach @ major
        # A fit on more axes than the rows span would leave no noise to measure, however many rows are claimed.
        spanned = len(eye) - SPANNED_ABOVE * torch.linalg.inv_ex(inner / rows + SPANNED_ABOVE * eye).inverse.trace()
        most = min(int(rows) // ROWS_PER_FITTED_AXIS, len(eye) // 2)
        used = torch.arange(1, most + 1, device=eye.device)[:, None] <= spanned / 2
        system = torch.where(used & used.T, (inner + 1e-8 * rows * eye)[:most, :most], eye[:most, :most])
        both = torch.cat([reach[:most], major.T[:most] @ noise[party]], dim=1) * used
        both = torch.linalg.solve_triangular(torch.linalg.cholesky_ex(system).L, both, upper=False)
        fitted, explained = both[:, : len(gram)], both[:, len(gram) :]
        variance = (squares[party] - explained.square().sum()) / (rows - 1 - used.sum()).clamp(min=1)
        spread = metrics.flatten(1) @ gram.flatten() - ((fitted @ metrics) * fitted).sum((1, 2))
        noise[party] -= fitted.T @ explained
        expected[:, party] = variance * spread
    return noise.nan_to_num(0, 0, 0), expected
