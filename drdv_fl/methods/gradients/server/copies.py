"""Rows that two parties both hold, even with jitter, found by the label noise that they share.

Along the minor axes of the features, F'Y is mostly a sum of label noise. Independent rows give it a known size, and no
likeness between parties. A copy brings its original's noise with it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.server.borders import Borders
from drdv_fl.methods.gradients.server.projection import Axes
from drdv_fl.methods.gradients.summary import Summary, pack_lower


def jittered_copies(summaries: Sequence[Summary], borders: Borders, axes: Axes, least_noise: Tensor) -> Tensor:
    """About how many patients each two parties share, and 0 unless it is beyond chance, (parties, parties).

    `least_noise`, (parties,), is the part of the noise that is left if each patient's rows have independent labels.
    """
    rows = borders.labels.rows
    variances = axes.variances[RULE.axes :]
    variances = variances[variances > RULE.rounded_axis * axes.variances.sum()]
    if len(variances) < RULE.axes:
        return rows.new_zeros(len(rows), len(rows))
    # The minor axes are evened out, but for the very weakest.
    weights = 1 / (variances + variances.median())
    minor = axes.vectors[:, RULE.axes : RULE.axes + len(weights)] * weights.sqrt()
    strengths = weights * variances
    error = (2 * strengths.square().sum()).sqrt() / strengths.sum()

    metric = minor @ minor.T
    packed = pack_lower(2 * metric - metric.diag().diag())
    spreads = torch.stack([summary.packed[: len(packed)].to(packed.device) @ packed for summary in summaries])
    spreads -= rows * (borders.feature_means @ minor).square().sum(1)
    expected = spreads * borders.labels.variances.sum(1)
    noise = (minor.T @ borders.cross).flatten(1) * torch.where(expected > 0, expected.rsqrt(), 0)[:, None]
    products = noise @ noise.T

    # By Cauchy-Schwarz, real signal cannot add more to a pair's product than to each one's own.
    sizes = products.diagonal().clamp(min=1)
    signals = (products.diagonal() - least_noise).clamp(min=0)
    likeness = (products - signals.outer(signals).sqrt()).fill_diagonal_(0)
    beyond_chance = likeness > RULE.overlap_margin * error * sizes.outer(sizes).sqrt()
    return torch.where(beyond_chance, likeness * rows.outer(rows).sqrt(), 0)
