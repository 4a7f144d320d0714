"""The sums over each party's rows that a ridge model needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor


@dataclass(frozen=True)
class Moments:
    """For features F and labels Y, each less the centre that the rows were moved by.

    Attributes
    ----------
    rows : (parties,)
    gram : F'F, (parties, axes, axes)
    cross : F'Y, (parties, axes, columns)
    square : Y'Y, (parties, columns, columns)
    """

    rows: Tensor
    gram: Tensor
    cross: Tensor
    square: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, parties: Sequence[int]) -> "Moments":
        if list(parties) == list(range(len(self))):
            return self
        return Moments(**{name: value[list(parties)] for name, value in vars(self).items()})

    def weighted(self, weights: Tensor) -> "Moments":
        """With each of a party's rows counted `weights`, (parties,), times."""
        factor = weights[:, None, None]
        return Moments(weights * self.rows, factor * self.gram, factor * self.cross, factor * self.square)

    def moved(self, features: Tensor, labels: Tensor) -> "Moments":
        """For rows that are centred now, once `features`, (parties, axes), and `labels` are added to each."""
        root = self.rows.sqrt()[:, None, None]
        f = root * features[:, None]
        y = root * labels[:, None]
        return Moments(self.rows, self.gram.addcmul(f.mT, f), self.cross + f.mT * y, self.square + y.mT * y)

    def scaled(self, features: Tensor, labels: Tensor) -> "Moments":
        """With the features multiplied by `features`, (parties,), and the labels by `labels`, (parties, columns)."""
        f = features[:, None, None]
        y = labels[:, None]
        return Moments(self.rows, f.square() * self.gram, f * self.cross * y, y.mT * self.square * y)

    def leading(self, axes: int) -> "Moments":
        return replace(self, gram=self.gram[:, :axes, :axes], cross=self.cross[:, :axes])

    def rotated(self, axes: Tensor) -> "Moments":
        """With the features on these orthonormal `axes`, which are its columns."""
        return replace(self, gram=axes.T @ self.gram @ axes, cross=axes.T @ self.cross)

    def residual_square(self, model: Tensor) -> Tensor:
        """R'R for the residuals R = Y - F model, (parties, columns, columns)."""
        half = model.mT @ (self.gram @ model / 2 - self.cross)
        return self.square + half + half.mT


def trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)
