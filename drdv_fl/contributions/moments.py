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
    """Sums over each party's rows, for features F = [Phi | 1] and labels Y."""

    rows: Tensor  # (parties,)
    gram: Tensor  # F'F, (parties, width, width)
    cross: Tensor  # F'Y, (parties, width, outputs)
    square: Tensor  # |Y|^2, (parties,)
    dimensions: Tensor  # how many directions a party's centred labels vary in, (parties,)

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, parties: Sequence[int]) -> "Moments":
        index = list(parties)
        return Moments(**{name: value[index] for name, value in vars(self).items()})

    def centred(self) -> "Moments":
        """With the labels centred on these parties' pooled mean. The last feature must be the constant."""
        sums = self.cross[:, -1]
        mean = sums.sum(0) / self.rows.sum()
        return replace(
            self,
            cross=self.cross - self.gram[:, :, -1:] * mean,
            square=self.square - 2 * sums @ mean + self.rows * (mean @ mean),
        )

    def projected(self, basis: Tensor) -> "Moments":
        """With the features F replaced by F `basis`."""
        gram = self.gram.new_empty(len(self), basis.shape[1], basis.shape[1])
        for whole, reduced in zip(self.gram, gram, strict=True):
            torch.mm(basis.T, whole @ basis, out=reduced)
        return replace(self, gram=gram, cross=basis.T @ self.cross)


def stack(summaries: Sequence[Summary], device: torch.device) -> Moments:
    """Admitted summaries on `device`, with classes matched by name and regression labels standardised.

    Each party's regression labels are standardised on their own, so inflating them changes nothing, and a
    hospital with larger bills is not taken for a cheat.
    """
    classes = sorted({name for summary in summaries for name in summary.classes or ()})
    if len(classes) > MAX_OUTPUTS:
        raise ConsortiumError(f"The parties hold {len(classes):,} classes in all, and the limit is {MAX_OUTPUTS}.")
    count, d, outputs = len(summaries), summaries[0].features, len(classes) or summaries[0].outputs
    shapes = (), (d + 1, d + 1), (d + 1, outputs), (), ()
    moments = Moments(*(torch.zeros(count, *shape, dtype=torch.float64, device=device) for shape in shapes))

    for party, summary in enumerate(summaries):
        gram = summary.gram().to(device)
        rows, cross = gram[d, d], gram[: d + 1, d + 1 :]
        moments.rows[party], moments.gram[party] = rows, gram[: d + 1, : d + 1]
        if summary.classes is None:
            spread = label_spread(gram, d)
            centred = cross - gram[: d + 1, d, None] * cross[d] / rows
            moments.cross[party] = torch.where(spread > 0, centred / spread, 0)
            moments.dimensions[party] = spread.count_nonzero()
            moments.square[party] = rows * moments.dimensions[party]
        else:
            moments.cross[party][:, [classes.index(name) for name in summary.classes]] = cross
            moments.dimensions[party] = cross[d].count_nonzero() - 1
            moments.square[party] = rows
    return moments
