"""Which summaries can be valued together: the checks that need no model."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from statistics import median, median_high, median_low
from typing import NamedTuple

import torch
from torch import Tensor

from drdv_fl.contributions.overlap import tally_fits
from drdv_fl.errors import ConsortiumError
from drdv_fl.flags import Flag
from drdv_fl.limits import MAX_ROWS
from drdv_fl.summary.summary import Summary, unpack

# Against the median party.
MAX_NORM_RATIO = 4
MIN_VARIANCE_RATIO = 1 / 50
MAX_LABEL_RATIO = 300
# Relative rounding allowed in a summary. The smallest ridge is well above it, so every fit is well posed.
TOLERANCE = 1e-11
# A variance of the features under this part of their mean square is rounding: all rows are alike.
ROUNDED_VARIANCE = 1e-14


class _Sizes(NamedTuple):
    rows: float
    norm: float  # the features' mean squared norm
    variance: float  # the features' total variance
    spread: float  # the labels' standard deviation
    finite: float  # this and the next are 1 or 0
    possible: float


def admit(replies: Mapping[str, Summary | Flag], device: torch.device) -> tuple[dict[str, Summary], dict[str, Flag]]:
    """Split `replies` into usable summaries and flagged parties.

    The summaries come in an order set by their content, so no result depends on names or on arrival.
    """
    flagged = {name: reply for name, reply in replies.items() if isinstance(reply, Flag)}
    sent = {name: reply for name, reply in replies.items() if isinstance(reply, Summary)}
    scratch = torch.empty(max((s.width for s in sent.values()), default=0) ** 2, dtype=torch.float64, device=device)
    figures = scratch.new_empty(len(sent), len(_Sizes._fields))
    for summary, row in zip(sent.values(), figures, strict=True):
        row.copy_(_measure(summary, scratch))
    sizes = {name: _Sizes(*row) for name, row in zip(sent, figures.tolist(), strict=True)}

    def usable() -> list[str]:
        return [name for name in sent if name not in flagged]

    flagged |= {name: fault for name in sent if (fault := _fault(sizes[name], sent[name]))}
    kinds = {name: (s.recipe, s.features, s.classes is None and s.outputs) for name, s in sent.items()}
    flagged |= misfits({name: kinds[name] for name in usable()})
    fitting = {name: sizes[name] for name in usable()}
    flagged |= outlying_labels({name: size.spread for name, size in fitting.items()}) | _outlying_inputs(fitting)
    require_two(usable(), flagged)
    return {name: sent[name] for name in sorted(usable(), key=lambda name: (sizes[name], name))}, flagged


def require_two(usable: Collection[str], flagged: Mapping[str, Flag]) -> None:
    if len(usable) < 2:
        lines = [f"\n  {name!r}: {flag}. {flag.reason}" for name, flag in sorted(flagged.items())]
        raise ConsortiumError(
            f"A valuation needs at least two usable parties, got {len(usable)} of {len(usable) + len(flagged)}."
            + "".join(lines)
        )


def misfits(kinds: Mapping[str, Hashable]) -> dict[str, Flag]:
    """The parties outside the largest group whose replies were made the same way."""
    ranked = Counter(kinds.values()).most_common()
    if len(ranked) < 2:
        return {}
    groups = [sorted(name for name in kinds if kinds[name] == kind) for kind, _ in ranked]
    if len(groups[0]) == len(groups[1]):
        raise ConsortiumError(
            f"The parties used different models, secrets, tasks or feature sizes, and no group is the largest: "
            f"{sorted(groups)}. A model instance must have the same weights at every party; a factory always does."
        )
    return {name: Flag.MISMATCH for group in groups[1:] for name in group}


def outlying_labels(spreads: Mapping[str, float]) -> dict[str, Flag]:
    values = list(spreads.values()) or [0.0]
    low, high = median_low(values) / MAX_LABEL_RATIO, median_high(values) * MAX_LABEL_RATIO
    return {name: Flag.OUTLYING_LABELS for name, spread in spreads.items() if not low <= spread <= high}


def _outlying_inputs(sizes: Mapping[str, _Sizes]) -> dict[str, Flag]:
    if not sizes:
        return {}
    norm, variance = median(s.norm for s in sizes.values()), median_low(s.variance for s in sizes.values())
    max_norm = MAX_NORM_RATIO * norm
    min_variance = MIN_VARIANCE_RATIO * variance if variance > ROUNDED_VARIANCE * norm else 0
    return {name: Flag.OUTLYING_INPUTS for name, s in sizes.items() if s.norm > max_norm or s.variance < min_variance}


def _fault(sizes: _Sizes, summary: Summary) -> Flag | None:
    if not sizes.finite:
        return Flag.NOT_FINITE
    if sizes.rows == 0:
        return Flag.NO_ROWS
    if not (sizes.possible and 1 <= sizes.rows <= MAX_ROWS and sizes.rows.is_integer()):
        return Flag.IMPOSSIBLE
    if not tally_fits(summary.tally, sizes.rows):
        return Flag.IMPOSSIBLE
    return None if sizes.spread else Flag.CONSTANT_LABELS


def _measure(summary: Summary, scratch: Tensor) -> Tensor:
    """The fields of `_Sizes`. Nothing here waits for the device, or allocates a matrix."""
    d = summary.features
    gram = unpack(summary.packed, scratch[: summary.width**2].view(summary.width, -1))
    finite = torch.stack(gram.aminmax()).isfinite().all()
    rows, sums, squares = gram[d, d].clone(), gram[d, d + 1 :], gram[d + 1 :, d + 1 :]
    norm, mean = gram.diagonal()[:d].sum() / rows, gram[d, :d] / rows
    if summary.classes is None:
        spread, labels_fit = label_spread(gram[d:, d:]).max(), finite
    else:
        spread = torch.ones_like(rows)
        labels_fit = (sums.sum() == rows) & (sums == sums.round()).all() & (squares == sums.diag()).all()
    variance = (norm - mean @ mean).clamp(min=0)
    return torch.stack([rows, norm, variance, spread, finite, labels_fit & _is_gram_matrix(gram, d)])


def label_spread(corner: Tensor) -> Tensor:
    """From the Gram matrix of [1 | Y] to each label's standard deviation; zero where that is mere rounding."""
    mean_square = corner.diagonal()[1:] / corner[0, 0]
    variance = mean_square - (corner[0, 1:] / corner[0, 0]).square()
    return torch.where(variance > TOLERANCE * mean_square, variance, 0).sqrt()


def _is_gram_matrix(gram: Tensor, features: int) -> Tensor:
    """Whether `gram` is positive semidefinite, with the features and each other column on a scale of 1.

    It is overwritten.
    """
    scale = gram.diagonal().clone()
    scale[:features] = scale[:features].sum()
    positive = (scale[0] > 0) & scale[0].isfinite() & (scale >= 0).all()
    scale = scale.clamp(min=torch.finfo(scale.dtype).tiny).rsqrt()
    gram.mul_(scale).mul_(scale[:, None]).diagonal().add_(TOLERANCE)
    status = torch.empty((), dtype=torch.int32, device=gram.device)
    torch.linalg.cholesky_ex(gram.mT, out=(gram.mT, status))
    return positive & (status == 0) & gram.diagonal().isfinite().all()
