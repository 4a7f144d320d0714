"""The admitted summaries, read one at a time so that the server holds little more than they take."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from drdv_fl.contributions.admission import label_spread
from drdv_fl.contributions.moments import Moments
from drdv_fl.errors import ConsortiumError
from drdv_fl.limits import MAX_OUTPUTS
from drdv_fl.summary.summary import Summary


@dataclass(frozen=True)
class Stack:
    """The parties' moments on all the features, with labels centred on their pooled mean."""

    summaries: Sequence[Summary]
    thin: Moments  # in which F'F is only its last column, the sums of the features

    @property
    def rows(self) -> Tensor:
        return self.thin.rows

    def select(self, parties: Sequence[int]) -> "Stack":
        return Stack([self.summaries[p] for p in parties], self.thin.select(parties).centred())

    def __iter__(self) -> Iterator[Moments]:
        """Each party's whole moments."""
        for party, summary in enumerate(self.summaries):
            gram = summary.gram(summary.features + 1).to(self.rows.device)
            yield replace(self.thin.select([party]), gram=gram[None])

    def pooled(self, weights: Tensor) -> Tensor:
        """Weighted sums of the parties' F'F, from (sums, parties) to (sums, width, width)."""
        width = self.thin.gram.shape[1]
        total = self.rows.new_zeros(len(weights), width, width)
        for party, weight in zip(self, weights.T, strict=True):
            total.addcmul_(weight[:, None, None], party.gram)
        return total

    def condensed(self, axes: Tensor, pooled: Tensor) -> Moments:
        """On the orthonormal `axes`, (width, count), centred and scaled to a total variance of 1, and the constant.

        `pooled` is the sum of the parties' F'F.
        """
        mean = pooled[-1] @ axes / pooled[-1, -1]
        square = ((pooled @ axes) * axes).sum() / pooled[-1, -1]
        basis = torch.nn.functional.pad(axes, (0, 1))
        basis[-1, :-1] -= mean
        basis /= (square - mean @ mean).clamp(min=1e-12 * square).sqrt()
        basis[-1, -1] = 1
        gram = basis.new_empty(len(self.rows), basis.shape[1], basis.shape[1])
        for party, reduced in zip(self, gram, strict=True):
            torch.mm(basis.T, party.gram[0] @ basis, out=reduced)
        return replace(self.thin, gram=gram, cross=basis.T @ self.thin.cross)


def stack(summaries: Sequence[Summary], device: torch.device) -> Stack:
    """Admitted summaries on `device`, with classes matched by name and regression labels standardised.

    Each party's regression labels are standardised on their own, so inflating them changes nothing, and a
    hospital with larger bills is not taken for a cheat.
    """
    classes = sorted({name for summary in summaries for name in summary.classes or ()})
    if len(classes) > MAX_OUTPUTS:
        raise ConsortiumError(f"The parties hold {len(classes):,} classes in all, and the limit is {MAX_OUTPUTS}.")
    count, d, outputs = len(summaries), summaries[0].features, len(classes) or summaries[0].outputs
    shapes = (d + 1, 1), (d + 1, outputs), (outputs, outputs), (outputs, outputs), (), (outputs,)
    moments = Moments(*(torch.zeros(count, *shape, dtype=torch.float64, device=device) for shape in shapes))

    for party, summary in enumerate(summaries):
        gram = summary.gram().to(device)
        rows, cross = gram[d, d], gram[: d + 1, d + 1 :]
        moments.gram[party] = gram[: d + 1, d, None]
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
    return Stack(summaries, moments.centred())
