"""Which summaries can be valued together: the checks that need no model."""

from collections import Counter
from collections.abc import Mapping
from statistics import median, median_high, median_low
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from drdv_fl.errors import ConsortiumError
from drdv_fl.flags import Flag
from drdv_fl.summary.summary import Summary

# Against the median party.
MAX_NORM_RATIO = 4
MIN_VARIANCE_RATIO = 1 / 50
MAX_LABEL_RATIO = 300
MAX_ROWS = 10**12
# Relative rounding allowed in a summary. The smallest ridge is well above it, so every fit is well posed.
TOLERANCE = 1e-11


class _Sizes(NamedTuple):
    rows: float
    norm: float  # the features' mean squared norm
    variance: float  # the features' total variance
    spread: float  # the labels' standard deviation


def admit(replies: Mapping[str, Summary | Flag]) -> tuple[dict[str, Summary], dict[str, Flag]]:
    """Split `replies` into usable summaries and flagged parties.

    The summaries come in an order set by their content, so no result depends on names or on arrival.
    """
    flagged = {name: reply for name, reply in replies.items() if isinstance(reply, Flag)}
    usable = {name: reply for name, reply in replies.items() if isinstance(reply, Summary)}

    def set_aside(name: str, flag: Flag) -> None:
        flagged[name] = flag
        del usable[name]

    sizes: dict[str, _Sizes] = {}
    for name, summary in list(usable.items()):
        gram, d = summary.gram(), summary.features
        if fault := _fault(gram, summary):
            set_aside(name, fault)
        else:
            norm, mean = float(gram.diagonal()[:d].sum() / gram[d, d]), gram[d, :d] / gram[d, d]
            spread = 1.0 if summary.classes else float(label_spread(gram, d).max())
            sizes[name] = _Sizes(float(gram[d, d]), norm, max(0.0, norm - float(mean @ mean)), spread)

    for name in _misfits(usable):
        set_aside(name, Flag.MISMATCH)

    for name, flag in _outliers({name: sizes[name] for name in usable}).items():
        set_aside(name, flag)

    if len(usable) < 2:
        lines = [f"\n  {name!r}: {flag}. {flag.reason}" for name, flag in sorted(flagged.items())]
        raise ConsortiumError(
            f"A valuation needs at least two usable parties, got {len(usable)} of {len(replies)}." + "".join(lines)
        )
    return {name: usable[name] for name in sorted(usable, key=lambda name: (sizes[name], name))}, flagged


def _outliers(sizes: Mapping[str, _Sizes]) -> dict[str, Flag]:
    if not sizes:
        return {}
    _, norms, variances, spreads = zip(*sizes.values(), strict=True)
    max_norm, min_variance = MAX_NORM_RATIO * median(norms), MIN_VARIANCE_RATIO * median_low(variances)
    min_spread, max_spread = median_low(spreads) / MAX_LABEL_RATIO, median_high(spreads) * MAX_LABEL_RATIO
    labels = {name: Flag.OUTLYING_LABELS for name, size in sizes.items() if not min_spread <= size.spread <= max_spread}
    inputs = [name for name, size in sizes.items() if size.norm > max_norm or size.variance < min_variance]
    return labels | dict.fromkeys(inputs, Flag.OUTLYING_INPUTS)


def _fault(gram: Tensor, summary: Summary) -> Flag | None:
    if not np.isfinite(summary.packed).all():
        return Flag.NOT_FINITE
    d = summary.features
    rows, sums, squares = gram[d, d], gram[d, d + 1 :], gram[d + 1 :, d + 1 :]
    if rows == 0:
        return Flag.NO_ROWS
    if not (1 <= rows <= MAX_ROWS and rows == rows.round() and _is_gram_matrix(gram, d)):
        return Flag.IMPOSSIBLE
    tally = summary.tally.astype(np.float64)
    if np.abs(tally).sum() > rows or tally @ tally < rows / 4:  # each row adds about 1 to its square, or more
        return Flag.IMPOSSIBLE
    if summary.classes is not None:
        one_hot = sums.sum() == rows and sums.equal(sums.round()) and squares.equal(sums.diag())
        return None if one_hot else Flag.IMPOSSIBLE
    return None if label_spread(gram, d).any() else Flag.CONSTANT_LABELS


def label_spread(gram: Tensor, features: int) -> Tensor:
    """Each label column's standard deviation, (outputs,); zero where it is mere rounding."""
    rows = gram[features, features]
    mean_square = gram.diagonal()[features + 1 :] / rows
    variance = mean_square - (gram[features, features + 1 :] / rows).square()
    return torch.where(variance > TOLERANCE * mean_square, variance, 0).sqrt()


def _is_gram_matrix(gram: Tensor, features: int) -> bool:
    """Whether `gram` is positive semidefinite, with the features and each other column on a scale of 1."""
    scale = gram.diagonal().clone()
    scale[:features] = scale[:features].sum()
    if not 0 < scale[0] < torch.inf or (scale < 0).any():
        return False
    scale = scale.clamp(min=torch.finfo(scale.dtype).tiny).rsqrt()
    scaled = gram * scale * scale[:, None]
    scaled.diagonal().add_(TOLERANCE)
    return bool(scaled.isfinite().all() and torch.linalg.cholesky_ex(scaled, upper=True).info == 0)


def _misfits(summaries: Mapping[str, Summary]) -> list[str]:
    """The parties outside the largest group of summaries that were made the same way."""
    kinds = {name: (s.recipe, s.features, s.classes is None and s.outputs) for name, s in summaries.items()}
    ranked = Counter(kinds.values()).most_common()
    if len(ranked) < 2:
        return []
    groups = [sorted(name for name in kinds if kinds[name] == kind) for kind, _ in ranked]
    if len(groups[0]) == len(groups[1]):
        raise ConsortiumError(
            f"The parties used different models, secrets, tasks or feature sizes, and no group is the largest: "
            f"{sorted(groups)}. A model instance must have the same weights at every party; a factory always does."
        )
    return [name for group in groups[1:] for name in group]
