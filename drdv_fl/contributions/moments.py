"""The parties' summaries, stacked as the moments that a ridge fit needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from drdv_fl.contributions.admission import label_spread
from drdv_fl.errors import ConsortiumError
from drdv_fl.limits import MAX_OUTPUTS
from drdv_fl.summary.summary import Summary


@dataclass(frozen=True)
class Moments:
    """Sums over each party's rows, for features F, whose last is the constant 1, and labels Y."""

    gram: Tensor  # F'F, (parties, width, width)
    cross: Tensor  # F'Y, (parties, width, outputs)
    square: Tensor  # Y'Y, (parties, outputs, outputs)
    directions: Tensor  # the projector onto the directions in which its labels vary, (parties, outputs, outputs)
    balance: Tensor  # its labels' spread over that of as many equally common classes; 1 for regression, (parties,)
    class_parts: Tensor  # the part of its rows in each class; 0 for regression, (parties, outputs)

    def __len__(self) -> int:
        return len(self.gram)

    @property
    def rows(self) -> Tensor:
        return self.gram[:, -1, -1]

    @property
    def votes(self) -> Tensor:
        """Rows, capped at the median party's, for where the majority of hospitals must decide and not that of rows."""
        return self.rows.clamp(max=self.rows.quantile(0.5))

    def select(self, parties: Sequence[int]) -> "Moments":
        if list(parties) == list(range(len(self))):
            return self
        return Moments(**{name: value[list(parties)] for name, value in vars(self).items()})

    def weighted(self, weights: Tensor) -> "Moments":
        """With each of a party's rows counted `weights`, (parties,), times."""
        w = weights[:, None, None]
        return replace(self, gram=w * self.gram, cross=w * self.cross, square=w * self.square)

    def centred(self) -> "Moments":
        """With the labels centred on these parties' pooled mean."""
        sums = self.cross[:, -1]
        mean = sums.sum(0) / self.rows.sum()
        shift = (sums - self.rows[:, None] * mean / 2)[:, :, None] * mean
        return replace(self, cross=self.cross - self.gram[:, :, -1:] * mean, square=self.square - shift - shift.mT)

    def within(self) -> tuple[Tensor, Tensor, Tensor]:
        """F'F, F'Y and Y'Y with each party's rows centred on their own mean."""
        f, y, rows = self.gram[:, -1:], self.cross[:, -1:], self.rows[:, None, None]
        return self.gram - f.mT * f / rows, self.cross - f.mT * y / rows, self.square - y.mT * y / rows

    def condensed(self, axes: Tensor) -> "Moments":
        """On the orthonormal `axes`, (width, count), centred and scaled to a total variance of 1, and the constant."""
        pooled = self.gram.sum(0)
        mean = pooled[-1] @ axes / pooled[-1, -1]
        square = ((pooled @ axes) * axes).sum() / pooled[-1, -1]
        basis = torch.nn.functional.pad(axes, (0, 1))
        basis[-1, :-1] -= mean
        basis /= (square - mean @ mean).clamp(min=1e-12 * square).sqrt()
        basis[-1, -1] = 1
        gram = torch.stack([basis.T @ (whole @ basis) for whole in self.gram])
        return replace(self, gram=gram, cross=basis.T @ self.cross)

    def leading(self, count: int) -> "Moments":
        """With only the first `count` features and the constant."""
        kept = [*range(min(count, self.gram.shape[1] - 1)), -1]
        return replace(self, gram=self.gram[:, kept][:, :, kept], cross=self.cross[:, kept])


def trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)


def stack(summaries: Sequence[Summary], device: torch.device) -> Moments:
    """Admitted summaries on `device`, with classes matched by name and regression labels standardised.

    Each party's regression labels are standardised on their own, so inflating them changes nothing, and a
    hospital with larger bills is not taken for a cheat.
    """
    classes = sorted({name for summary in summaries for name in summary.classes or ()})
    if len(classes) > MAX_OUTPUTS:
        raise ConsortiumError(f"The parties hold {len(classes):,} classes in all, and the limit is {MAX_OUTPUTS}.")
    count, d, outputs = len(summaries), summaries[0].features, len(classes) or summaries[0].outputs
    shapes = (d + 1, d + 1), (d + 1, outputs), (outputs, outputs), (outputs, outputs), (), (outputs,)
    moments = Moments(*(torch.zeros(count, *shape, dtype=torch.float64, device=device) for shape in shapes))

    for party, summary in enumerate(summaries):
        gram = summary.gram().to(device)
        rows, cross = gram[d, d], gram[: d + 1, d + 1 :]
        moments.gram[party] = gram[: d + 1, : d + 1]
        if summary.classes is None:
            spread = label_spread(gram, d)
            scale = torch.where(spread > 0, 1 / spread, 0)
            centred = (gram[:, d + 1 :] - gram[:, d, None] * cross[d] / rows) * scale
            moments.cross[party], moments.square[party] = centred[: d + 1], scale[:, None] * centred[d + 1 :]
            moments.directions[party], moments.balance[party] = (spread > 0).diag(), 1
        else:
            moments.cross[party][:, [classes.index(name) for name in summary.classes]] = cross
            parts = moments.class_parts[party] = moments.cross[party, -1] / rows
            held = (parts > 0).double()
            moments.square[party] = moments.cross[party, -1].diag()
            moments.directions[party] = held.diag() - held.outer(held) / held.sum()
            moments.balance[party] = ((1 - parts @ parts) / (1 - 1 / held.sum())).nan_to_num(0.0).sqrt()
    return moments
