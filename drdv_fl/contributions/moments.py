"""The moments that a ridge fit needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor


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
        return votes(self.rows)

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

    def leading(self, count: int) -> "Moments":
        """With only the first `count` features and the constant."""
        kept = torch.arange(-1, min(count, self.gram.shape[1] - 1), device=self.gram.device).roll(-1)
        return replace(self, gram=self.gram[:, kept][:, :, kept], cross=self.cross[:, kept])


def votes(rows: Tensor) -> Tensor:
    """Rows, capped at the median party's, for where the majority of hospitals must decide and not that of rows."""
    return rows.clamp(max=rows.quantile(0.5))


def class_balance(parts: Tensor) -> Tensor:
    """The spread of classes with these parts of the rows (last axis), over that of as many equally common ones."""
    held = (parts > 0).to(parts).sum(-1)
    return ((1 - parts.square().sum(-1)) / (1 - 1 / held)).nan_to_num(0.0).sqrt()


def trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)
