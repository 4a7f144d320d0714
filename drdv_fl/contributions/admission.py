"""Which summaries can be valued together: the checks that need no model."""

from collections import Counter
from collections.abc import Mapping
from statistics import median

import numpy as np
import torch
from torch import Tensor

from drdv_fl.errors import ConsortiumError
from drdv_fl.flags import Flag
from drdv_fl.summary.summary import Summary

MAX_NORM_RATIO = 4
MAX_ROWS = 10**12
# Relative rounding allowed in a summary. The smallest ridge is well above it, so every fit is well posed.
TOLERANCE = 1e-11


def admit(replies: Mapping[str, Summary | Flag]) -> tuple[dict[str, Summary], dict[str, Flag]]:
    """Split `replies` into usable summaries and flagged parties.

    The summaries come in an order set by their content, so no result depends on names or on arrival.
    """
    flagged = {name: reply for name, reply in replies.items() if isinstance(reply, Flag)}
    usable = {name: reply for name, reply in replies.items() if isinstance(reply, Summary)}

    def set_aside(name: str, flag: Flag) -> None:
        flagged[name] = flag
        del usable[name]

    sizes: dict[str, tuple[float, float]] = {}
    for name, summary in list(usable.items()):
        gram, d = summary.gram(), summary.features
        if fault := _fault(gram, summary):
            set_aside(name, fault)
        else:
            sizes[name] = float(gram[d, d]), float(gram.diagonal()[:d].sum() / gram[d, d])

    for name in _misfits(usable):
        set_aside(name, Flag.MISMATCH)

    typical = median(sizes[name][1] for name in usable) if usable else 0
    for name in [name for name in usable if sizes[name][1] > MAX_NORM_RATIO * typical]:
        set_aside(name, Flag.OUTLYING_INPUTS)

    if len(usable) < 2:
        lines = [f"\n  {name!r}: {flag}. {flag.reason}" for name, flag in sorted(flagged.items())]
        raise ConsortiumError(
            f"A valuation needs at least two usable parties, got {len(usable)} of {len(replies)}." + "".join(lines)
        )
    return {name: usable[name] for name in sorted(usable, key=lambda name: (sizes[name], name))}, flagged


def _fault(gram: Tensor, summary: Summary) -> Flag | None:
    if not np.isfinite(summary.packed).all():
        return Flag.NOT_FINITE
    d = summary.features
    rows, sums, squares = gram[d, d], gram[d, d + 1 :], gram[d + 1 :, d + 1 :]
    if rows == 0:
        return Flag.NO_ROWS
    if not (1 <= rows <= MAX_ROWS and rows == rows.round() and _is_gram_matrix(gram, d)):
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
