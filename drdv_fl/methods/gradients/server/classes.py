"""What the summaries show about each class, whoever holds it."""

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.server.marginal import Path
from drdv_fl.methods.gradients.server.moments import Moments, trace
from drdv_fl.methods.gradients.server.projection import Projection
from drdv_fl.methods.gradients.server.ridge import solve
from drdv_fl.outcomes.outcome import Labels, Outcome
from drdv_fl.rule.measurements import ClassMix


def class_mix(projection: Projection, outcome: Outcome, moments: Moments, ridge: Tensor, path: Path) -> ClassMix:
    """`moments` are the prepared ones of `projection`, and `path` is theirs under `ridge`.

    A class is valued at its mean row. What the spread around those means adds is shared out by patients.
    """
    labels = projection.labels
    counts = labels.rows[:, None] * labels.means
    sums = projection.within.cross.sum(0).T + counts.T @ projection.feature_offsets
    mean_features = sums / counts.sum(0).clamp(min=1)[:, None]
    indicators = torch.ones_like(labels.pooled_means).diag()
    mean_labels = (indicators - labels.pooled_means) * outcome.label_scales(labels)[0]
    at_means = counts @ path.row_values(mean_features, mean_labels)
    spread = path.values()[0].sum() - at_means.sum()
    return ClassMix(at_means + spread * labels.rows / labels.rows.sum(), _separation(moments, ridge, labels))


def _separation(moments: Moments, ridge: Tensor, labels: Labels) -> Tensor:
    """How well the model tells each class from the others, (classes,), from 0 to 1.

    If it explains the part R2 of the column of a class with the frequency f, the squared Mahalanobis distance between
    that class and the rest is R2 / ((1 - R2) f (1 - f)). That is compared with the median class's.
    """
    gram = moments.gram.sum(0)
    cross = moments.cross.sum(0)
    model = solve(gram, ridge, cross)
    variation = moments.square.sum(0).diagonal()
    residuals = variation - ((2 * cross - gram @ model) * model).sum(0)
    leverage = (trace(solve(gram, ridge, gram)) / moments.rows.sum()).clamp(max=RULE.max_leverage)
    held_out = residuals / (1 - leverage).square()  # generalised cross-validation
    frequencies = labels.pooled_means
    distances = (variation / held_out - 1) / (frequencies * (1 - frequencies))
    return (distances.clamp(min=0) / (RULE.class_separation * distances.nanmedian())).nan_to_num(0).clamp(0, 1)
