"""From whole summaries to their moments on a few axes. They are read one at a time, to keep the memory small."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.server.borders import Borders
from drdv_fl.methods.gradients.server.moments import Moments
from drdv_fl.methods.gradients.summary import Summary, triangle, unpack
from drdv_fl.outcomes.outcome import Labels, Outcome


@dataclass(frozen=True)
class Axes:
    """The principal axes of all the rows together, which do not depend on how the rows are divided among parties.

    Attributes
    ----------
    variances : (features,)
        The sum of squares along each, largest first.
    vectors : (features, features)
        The axes, as columns. One on which nothing varies is 0, so that rounding is not taken for a signal.
    """

    variances: Tensor
    vectors: Tensor

    @classmethod
    def of(cls, summaries: Sequence[Summary], weights: Tensor) -> "Axes":
        """With each party's rows counted `weights`, (parties,), times."""
        width = summaries[0].features + 1
        packed = weights.new_zeros(triangle(width))
        for summary, weight in zip(summaries, weights, strict=True):
            packed.addcmul_(summary.packed[: len(packed)].to(packed.device), weight)
        pooled = unpack(packed, packed.new_empty(width, width))
        sums = pooled[-1, :-1]
        variances, vectors = torch.linalg.eigh(pooled[:-1, :-1] - sums.outer(sums) / pooled[-1, -1])
        varies = variances > RULE.rounded_variance * pooled.diagonal()[:-1].sum()
        return cls((variances * varies).flip(0), (vectors * varies).flip(1))


@dataclass(frozen=True)
class Projection:
    """The parties' summaries on the leading principal axes.

    Attributes
    ----------
    within : Moments
        Around each party's own means.
    feature_means : (parties, axes)
    """

    within: Moments
    feature_means: Tensor
    labels: Labels

    @classmethod
    def of(cls, summaries: Sequence[Summary], borders: Borders, axes: Axes) -> "Projection":
        leading = axes.vectors[:, : RULE.axes].contiguous()
        features, count = leading.shape
        gram = leading.new_empty(len(summaries), count, count)
        whole = leading.new_empty(features, features)
        for summary, own in zip(summaries, gram, strict=True):
            torch.mm(leading.T, unpack(summary.packed, whole) @ leading, out=own)
        rows = borders.labels.rows
        means = borders.feature_means @ leading
        gram.addcmul_((rows[:, None] * means)[:, :, None], means[:, None], value=-1)
        return cls(Moments(rows, gram, leading.T @ borders.cross, borders.square), means, borders.labels)

    def select(self, parties: Sequence[int]) -> "Projection":
        return Projection(self.within.select(parties), self.feature_means[list(parties)], self.labels.select(parties))

    def weighted(self, weights: Tensor) -> "Projection":
        """With each of a party's rows counted `weights`, (parties,), times."""
        within = self.within.weighted(weights)
        return replace(self, within=within, labels=replace(self.labels, rows=within.rows))

    @property
    def feature_offsets(self) -> Tensor:
        """Each party's feature means less those of all the rows, (parties, axes)."""
        rows = self.labels.rows
        return self.feature_means - rows @ self.feature_means / rows.sum()

    def prepared(self, outcome: Outcome) -> Moments:
        """The moments of the rows once they are centred and scaled as `outcome` asks."""
        moments = self.within
        if not outcome.own_means:
            moments = moments.moved(self.feature_offsets, self.labels.means - self.labels.pooled_means)
        return moments.scaled(outcome.feature_scales(self.labels), outcome.label_scales(self.labels))
