"""The admitted summaries, read one at a time so that the server holds little more than they take."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from drdv_fl.arrays import free_bytes
from drdv_fl.contributions.admission import ROUNDED_VARIANCE, label_spread
from drdv_fl.contributions.moments import Moments, class_balance
from drdv_fl.flags import Flag
from drdv_fl.summary.labels import all_classes
from drdv_fl.summary.summary import Summary, triangle, unpack


@dataclass(frozen=True)
class Stack:
    """The parties' moments on all the features, with labels centred on their pooled mean."""

    summaries: Sequence[Summary]
    thin: Moments  # in which F'F is only its last column, the sums of the features

    @property
    def rows(self) -> Tensor:
        return self.thin.rows

    @property
    def width(self) -> int:
        return self.thin.gram.shape[1]

    def select(self, parties: Sequence[int]) -> "Stack":
        return Stack([self.summaries[p] for p in parties], self.thin.select(parties).centred())

    def __iter__(self) -> Iterator[Tensor]:
        """Each party's F'F. One buffer holds them in turn, and the caller may overwrite it."""
        gram = self.rows.new_empty(self.width, self.width)
        return (unpack(summary.packed, gram) for summary in self.summaries)

    def pooled(self, weights: Tensor) -> Tensor:
        """The sum of the parties' F'F, (width, width), with `weights`, (parties,)."""
        total = self.rows.new_zeros(triangle(self.width))
        for summary, weight in zip(self.summaries, weights, strict=True):
            total.addcmul_(summary.packed[: len(total)].to(total.device), weight)
        return unpack(total, total.new_empty(self.width, self.width))

    def condensed(self, axes: Tensor) -> Moments:
        """On the orthonormal `axes`, (width, count), centred and scaled to a total variance of 1, and the constant."""
        pooled = self.pooled(torch.ones_like(self.rows))
        mean = pooled[-1] @ axes / pooled[-1, -1]
        square = ((pooled @ axes) * axes).sum() / pooled[-1, -1]
        basis = torch.nn.functional.pad(axes, (0, 1))
        basis[-1, :-1] -= mean
        variance = square - mean @ mean
        varies = variance > ROUNDED_VARIANCE * square  # rounding must not be magnified into a signal
        basis /= torch.where(varies, variance.clamp(min=1e-12 * square), torch.inf).sqrt()
        basis[-1, -1] = 1
        gram = basis.new_empty(len(self.rows), basis.shape[1], basis.shape[1])
        for whole, reduced in zip(self, gram, strict=True):
            torch.mm(basis.T, whole @ basis, out=reduced)
        return replace(self.thin, gram=gram, cross=basis.T @ self.thin.cross)


def resident(replies: Mapping[str, Summary | Flag], device: torch.device) -> dict[str, Summary | Flag]:
    """With the summaries on `device` if they leave it room to work. Otherwise each is sent there when it is read."""
    sent = {name: reply for name, reply in replies.items() if isinstance(reply, Summary)}
    if device.type != "cuda" or sum(s.packed.nbytes for s in sent.values()) > free_bytes(device) / 2:
        return dict(replies)
    return {**replies, **{name: replace(s, packed=s.packed.to(device)) for name, s in sent.items()}}


def stack(summaries: Sequence[Summary], device: torch.device) -> Stack:
    """Admitted summaries on `device`, with classes matched by name and regression labels standardised.

    Each party's regression labels are standardised on their own, so inflating them changes nothing, and a
    hospital with larger bills is not taken for a cheat.
    """
    classes = all_classes(summary.classes for summary in summaries)
    count, d, outputs = len(summaries), summaries[0].features, len(classes) or summaries[0].outputs
    shapes = (d + 1, 1), (d + 1, outputs), (outputs, outputs), (outputs, outputs), (), (outputs,)
    moments = Moments(*(torch.zeros(count, *shape, dtype=torch.float64, device=device) for shape in shapes))

    columns = {
        own: torch.tensor([classes.index(name) for name in own], device=device)
        for own in {summary.classes for summary in summaries}
        if own
    }
    for party, summary in enumerate(summaries):
        border = summary.border().to(device)
        rows, cross = border[d, 0], border[: d + 1, 1:]
        moments.gram[party] = border[: d + 1, :1]
        if summary.classes is None:
            spread = label_spread(border[d:])
            scale = torch.where(spread > 0, 1 / spread, 0)
            centred = (border[:, 1:] - border[:, :1] * cross[d] / rows) * scale
            moments.cross[party], moments.square[party] = centred[: d + 1], scale[:, None] * centred[d + 1 :]
            moments.directions[party], moments.balance[party] = (spread > 0).diag(), spread.new_ones(())
        else:
            moments.cross[party].index_copy_(1, columns[summary.classes], cross)
            parts = moments.class_parts[party] = moments.cross[party, -1] / rows
            held = (parts > 0).double()
            moments.square[party] = moments.cross[party, -1].diag()
            moments.directions[party] = held.diag() - held.outer(held) / held.sum()
            moments.balance[party] = class_balance(parts)
    return Stack(summaries, moments.centred())
