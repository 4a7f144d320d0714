"""Which summaries can be valued together: the checks that need no model."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from statistics import median, median_low
from typing import NamedTuple

import torch
from torch import Tensor

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_ROWS
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.server.repeats import Fit
from drdv_fl.methods.gradients.summary import Summary, label_spread, unpack
from drdv_fl.outcomes.kinds import reply_labels
from drdv_fl.replies.content import Source
from drdv_fl.rule.admission import misfits, outlying_labels, require_two
from drdv_fl.rule.tallies import tally_fits


@dataclass(frozen=True)
class Admission:
    """`summaries` are in an order that their content sets, and include the `outlying` ones."""

    summaries: dict[str, Summary]
    fits: dict[str, Fit]
    outlying: dict[str, Flag]
    refused: dict[str, Flag]


class _Sizes(NamedTuple):
    """The figures by which a summary is checked and compared with the others."""

    rows: float
    norm: float  # the features' mean squared norm
    variance: float  # the features' total variance
    spread: float  # the labels' standard deviation, or 1 if they have no unit
    finite: float  # this and the next are 1 or 0
    possible: float


def admit(replies: Mapping[str, Summary | Flag], device: torch.device) -> Admission:
    """Sort `replies` into those that can be measured, those that are too unlike the rest, and those that are unusable.

    Raises
    ------
    ConsortiumError
        If fewer than two can be measured.
    """
    refused = {name: reply for name, reply in replies.items() if isinstance(reply, Flag)}
    sent = {name: reply for name, reply in replies.items() if isinstance(reply, Summary)}
    width = max((summary.width for summary in sent.values()), default=0)
    scratch = torch.empty(width**2, dtype=torch.float64, device=device)
    figures = scratch.new_empty(len(sent), len(_Sizes._fields))
    fits = {}
    for (name, summary), row in zip(sent.items(), figures, strict=True):
        gram = unpack(summary.packed, scratch[: summary.width**2].view(summary.width, -1))
        row[:], fits[name] = _measure(summary, gram)
    sizes = {name: _Sizes(*row) for name, row in zip(sent, figures.tolist(), strict=True)}

    faults = {name: _fault(sizes[name], summary) for name, summary in sent.items()}
    refused |= {name: fault for name, fault in faults.items() if fault}
    refused |= misfits({name: _kind(summary) for name, summary in sent.items() if name not in refused})
    sizes = {name: size for name, size in sizes.items() if name not in refused}
    outlying = outlying_labels({name: size.spread for name, size in sizes.items()}) | _outlying_inputs(sizes)
    require_two(sizes.keys() - outlying, refused | outlying)
    order = sorted(sizes, key=lambda name: (sizes[name], name))
    return Admission({name: sent[name] for name in order}, fits, outlying, refused)


def _kind(summary: Summary) -> Hashable:
    """Equal for summaries that were made the same way."""
    return summary.recipe, summary.features, reply_labels(summary).signature


def _outlying_inputs(sizes: Mapping[str, _Sizes]) -> dict[str, Flag]:
    if not sizes:
        return {}
    norm = median(size.norm for size in sizes.values())
    variance = median_low(size.variance for size in sizes.values())
    max_norm = RULE.max_norm_ratio * norm
    min_variance = RULE.min_variance_ratio * variance if variance > RULE.rounded_variance * norm else 0
    return {name: Flag.OUTLYING_INPUTS for name, s in sizes.items() if s.norm > max_norm or s.variance < min_variance}


def _fault(sizes: _Sizes, summary: Summary) -> Flag | None:
    if not sizes.finite:
        return Flag.NOT_FINITE
    if sizes.rows == 0:
        return Flag.NO_ROWS
    if not (sizes.possible and 1 <= sizes.rows <= MAX_ROWS and sizes.rows.is_integer()):
        return Flag.IMPOSSIBLE
    source = Source.or_plain(summary.source, sizes.rows)
    return None if source.holds(sizes.rows) and tally_fits(summary.tally, source.distinct) else Flag.IMPOSSIBLE


def _measure(summary: Summary, gram: Tensor) -> tuple[Tensor, Fit]:
    """The fields of `_Sizes`, and the party's own fit. Its `gram` is overwritten, and nothing waits for the device."""
    d = summary.features
    finite = torch.stack(gram.aminmax()).isfinite().all()
    rows = gram[d, d].clone()
    norm = gram.diagonal()[:d].sum() / rows
    variance = (norm - (gram[d, :d] / rows).square().sum()).clamp(min=0)
    labels = reply_labels(summary)
    label_gram = gram[d:, d:]
    spread = label_spread(label_gram).max() if labels.has_unit else torch.ones_like(rows)
    labels_fit = labels.possible_sums(label_gram, weighted=rows != (summary.source.rows if summary.source else rows))
    possible, fit = _factor(gram, d)
    return torch.stack([rows, norm, variance, spread, finite, labels_fit & possible]), fit


def _factor(gram: Tensor, features: int) -> tuple[Tensor, Fit]:
    """Whether `gram` is positive semidefinite, as that of real rows is, and the fit that its Cholesky factor shows.

    The rows are centred first. Rounding is judged with the features, and each other column, on a scale of 1.
    """
    scale = gram.diagonal().clone()
    scale[:features] = scale[:features].sum()
    positive = (scale[0] > 0) & scale[0].isfinite() & (scale >= 0).all()
    scale = scale.clamp(min=torch.finfo(scale.dtype).tiny).rsqrt()
    sums = gram[features] / gram[features, features].sqrt()
    gram.addr_(sums, sums, alpha=-1).mul_(scale).mul_(scale[:, None]).diagonal().add_(RULE.rounding)

    # The transpose of a symmetric matrix is itself in LAPACK's layout, which lets it be factored in place.
    factor = gram.mT
    status = torch.empty((), dtype=torch.int32, device=gram.device)
    torch.linalg.cholesky_ex(factor, out=(factor, status))
    return positive & (status == 0) & factor.diagonal().isfinite().all(), Fit.of(factor, features)
