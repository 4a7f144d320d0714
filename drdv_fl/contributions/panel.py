"""The judges' reports on bagged models, checked and laid side by side."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from drdv_fl.contributions.admission import misfits, outlying_labels, require_two
from drdv_fl.contributions.moments import class_balance
from drdv_fl.contributions.overlap import shared_rows, tally_fits
from drdv_fl.contributions.shares import Holdings
from drdv_fl.contributions.specialists import own_classes
from drdv_fl.flags import Flag
from drdv_fl.summary.judgement import Judgement
from drdv_fl.summary.labels import all_classes

TOLERANCE = 1e-9
LARGEST = 1e100


@dataclass(frozen=True)
class Panel:
    """The first axis is the judge. On the next ones, the parties' models come in that order, and then the labels."""

    gram: Tensor  # covariances, (parties, parties + 1, parties + 1)
    means: Tensor  # (parties, parties + 1, outputs)
    ran: Tensor  # whether the judge ran the model, on rows that the model has not seen, (parties, parties)
    rows: Tensor  # this and the next three are (parties,)
    repeats: Tensor
    judged: Tensor  # the distinct rows behind its report
    dimensions: Tensor
    shared: Tensor  # (parties, parties)
    classes: bool

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, parties: Sequence[int]) -> "Panel":
        some, columns = list(parties), [*parties, -1]
        return replace(
            self,
            gram=self.gram[some][:, columns][:, :, columns],
            means=self.means[some][:, columns],
            **{name: getattr(self, name)[some][:, some] for name in ("ran", "shared")},
            **{name: getattr(self, name)[some] for name in ("rows", "repeats", "judged", "dimensions")},
        )

    @property
    def holdings(self) -> Holdings:
        parts, ones = self.means[:, -1], torch.ones_like(self.rows)
        balance, specialism = (class_balance(parts), own_classes(parts)) if self.classes else (ones, 0 * ones)
        return Holdings(self.rows, self.repeats, self.rows / self.repeats, balance, specialism)


def admit_judgements(replies: Mapping[str, Judgement | Flag]) -> tuple[dict[str, Judgement], dict[str, Flag]]:
    """Split `replies` into usable judgements, in an order set by their content, and flagged parties."""
    flagged = {name: reply for name, reply in replies.items() if isinstance(reply, Flag)}

    def usable() -> dict[str, Judgement]:
        return {name: x for name, x in replies.items() if isinstance(x, Judgement) and name not in flagged}

    flagged |= {name: fault for name, judgement in usable().items() if (fault := _fault(name, judgement))}
    layouts = {name: judgement.layout for name, judgement in usable().items()}
    flagged |= misfits({name: (x.relay, x.inputs, x.classes is None and x.outputs) for name, x in layouts.items()})
    flagged |= outlying_labels({n: 1.0 if j.layout.classes else j.gram[-1, -1] ** 0.5 for n, j in usable().items()})
    # No single judge can refuse a model. Its owner's own report is among these.
    runs, judges = Counter(model for judgement in usable().values() for model in judgement.layout.models), len(usable())
    flagged |= {name: Flag.BAD_MODEL for name in usable() if 2 * (runs[name] - 1) < judges - 1}
    require_two(admitted := usable(), flagged)
    order = sorted(admitted, key=lambda name: (layouts[name].rows, admitted[name].gram[-1].sum().round(9), name))
    return {name: admitted[name] for name in order}, flagged


def _fault(name: str, judgement: Judgement) -> Flag | None:
    layout, gram, parts = judgement.layout, judgement.gram, judgement.means[-1]
    if not ((np.abs(gram) < LARGEST).all() and (np.abs(judgement.means) < LARGEST**0.5).all()):
        return Flag.NOT_FINITE
    if name not in layout.models or layout.repeats > layout.rows + 1e-6 or not tally_fits(judgement.tally, layout.rows):
        return Flag.IMPOSSIBLE
    if (gram != gram.T).any() or np.linalg.eigvalsh(gram)[0] < -TOLERANCE * gram.trace() or gram.diagonal().min() < 0:
        return Flag.IMPOSSIBLE
    if layout.classes is None:
        return None if gram[-1, -1] > 1e-12 * parts @ parts else Flag.CONSTANT_LABELS
    one_hot = parts.min() >= 0 and np.allclose([parts.sum(), parts @ parts + gram[-1, -1]], 1, rtol=0, atol=TOLERANCE)
    return None if one_hot else Flag.IMPOSSIBLE


def seat(judgements: Mapping[str, Judgement], device: torch.device) -> Panel:
    """With models matched by party and classes by name. A model that a judge did not run is constant there."""
    position, layouts = {name: p for p, name in enumerate(judgements)}, [j.layout for j in judgements.values()]
    classes = all_classes(layout.classes for layout in layouts)
    count, outputs = len(position), len(classes) or layouts[0].outputs
    gram, means = np.zeros((count, count + 1, count + 1)), np.zeros((count, count + 1, outputs))
    ran = np.zeros((count, count), dtype=bool)
    for judge, judgement in enumerate(judgements.values()):
        layout = judgement.layout
        taken = [*(m for m, model in enumerate(layout.models) if model in position), -1]
        places = [*(position[model] for model in layout.models if model in position), -1]
        gram[judge][np.ix_(places, places)] = judgement.gram[np.ix_(taken, taken)]
        columns = [classes.index(name) for name in layout.classes] if layout.classes else range(outputs)
        means[judge][np.ix_(places, columns)] = judgement.means[taken]
        ran[judge, places[:-1]] = True

    figures = [(x.rows, x.repeats, max(1, x.judged / x.repeats), min(x.dimensions, x.outputs)) for x in layouts]
    rows, repeats, judged, dimensions = torch.tensor(figures, dtype=torch.float64, device=device).T
    shared = shared_rows([judgement.tally for judgement in judgements.values()], rows)
    on = partial(torch.as_tensor, device=device)
    return Panel(on(gram), on(means), on(ran) & (shared == 0), rows, repeats, judged, dimensions, shared, bool(classes))
