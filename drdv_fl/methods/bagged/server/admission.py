"""Which judgements can be valued together."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.bagged.judgement import Judgement, JudgementLayout
from drdv_fl.outcomes.kinds import reply_labels
from drdv_fl.replies.content import Source
from drdv_fl.rule.admission import misfits, outlying_labels, require_two
from drdv_fl.rule.tallies import tally_fits

LARGEST = 1e100  # products of larger numbers would overflow


@dataclass(frozen=True)
class Admission:
    """`judgements` are in an order that their content sets, and include the `outlying` ones."""

    judgements: dict[str, Judgement]
    outlying: dict[str, Flag]
    refused: dict[str, Flag]


def admit(replies: Mapping[str, Judgement | Flag]) -> Admission:
    """Sort `replies` into those that can be measured, those that are too unlike the rest, and those that are unusable.

    Raises
    ------
    ConsortiumError
        If fewer than two can be measured.
    """
    refused = {name: reply for name, reply in replies.items() if isinstance(reply, Flag)}

    def usable() -> dict[str, Judgement]:
        return {name: x for name, x in replies.items() if isinstance(x, Judgement) and name not in refused}

    faults = {name: _fault(name, judgement) for name, judgement in usable().items()}
    refused |= {name: fault for name, fault in faults.items() if fault}
    layouts = {name: judgement.layout for name, judgement in usable().items()}
    refused |= misfits({name: _kind(layout) for name, layout in layouts.items()})
    # No single judge can refuse a model. Its owner's own report is among these.
    runs = Counter(model for judgement in usable().values() for model in judgement.layout.models)
    judges = len(usable())
    refused |= {name: Flag.BAD_MODEL for name in usable() if 2 * (runs[name] - 1) < judges - 1}

    admitted = usable()
    spreads = {name: label_spread(x) if reply_labels(x.layout).has_unit else 1.0 for name, x in admitted.items()}
    outlying = outlying_labels(spreads)
    require_two(admitted.keys() - outlying, refused | outlying)
    order = sorted(admitted, key=lambda name: (layouts[name].rows, admitted[name].gram[-1].sum().round(9), name))
    return Admission({name: admitted[name] for name in order}, outlying, refused)


def label_spread(judgement: Judgement) -> float:
    """The labels' standard deviation, or 0 where that is mere rounding."""
    variance = float(judgement.gram[-1, -1])
    return variance**0.5 if variance > RULE.rounding * np.square(judgement.means[-1]).sum() else 0.0


def _kind(layout: JudgementLayout) -> Hashable:
    """Equal for judgements that were made the same way."""
    return layout.relay, layout.inputs, reply_labels(layout).signature


def _fault(name: str, judgement: Judgement) -> Flag | None:
    layout = judgement.layout
    gram = judgement.gram
    if not ((np.abs(gram) < LARGEST).all() and (np.abs(judgement.means) < LARGEST**0.5).all()):
        return Flag.NOT_FINITE
    source = Source.or_plain(layout.source, layout.rows)
    countable = round(layout.repeats) <= layout.rows and source.holds(layout.rows)
    if name not in layout.models or not countable or not tally_fits(judgement.tally, source.distinct):
        return Flag.IMPOSSIBLE
    lowest = np.linalg.eigvalsh(gram)[0]
    if (gram != gram.T).any() or lowest < -RULE.rounded_axis * gram.trace() or gram.diagonal().min() < 0:
        return Flag.IMPOSSIBLE
    if not reply_labels(layout).possible_moments(judgement.means[-1], gram[-1, -1]):
        return Flag.IMPOSSIBLE
    return None
