"""The judges' reports on bagged models, laid side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from drdv_fl.methods.bagged.judgement import Judgement
from drdv_fl.methods.bagged.server.admission import label_spread
from drdv_fl.outcomes.kinds import reply_labels
from drdv_fl.outcomes.labels import all_classes
from drdv_fl.outcomes.outcome import Labels


@dataclass(frozen=True)
class Panel:
    """The first axis is the judge. On the next ones, the parties' models come in that order, and then the labels.

    Attributes
    ----------
    gram : (parties, parties + 1, parties + 1)
        Covariances, summed over the label columns. A model that a judge did not run is constant there.
    means : (parties, parties + 1, columns)
    ran : (parties, parties)
        Whether the judge ran the model, on rows that the model has not seen.
    observations : (parties,)
        The independent numbers behind a report: its rows times the effective number of label columns.
    """

    gram: Tensor
    means: Tensor
    ran: Tensor
    observations: Tensor
    labels: Labels

    def __len__(self) -> int:
        return len(self.gram)

    @classmethod
    def of(cls, judgements: Mapping[str, Judgement], device: torch.device) -> "Panel":
        """With models matched by party, and classes by name."""
        position = {name: party for party, name in enumerate(judgements)}
        layouts = [judgement.layout for judgement in judgements.values()]
        classes = all_classes(layout.classes for layout in layouts)
        count = len(position)
        outputs = len(classes) or layouts[0].outputs
        gram = np.zeros((count, count + 1, count + 1))
        means = np.zeros((count, count + 1, outputs))
        variances = np.zeros((count, outputs))
        ran = np.zeros((count, count), dtype=bool)
        for judge, judgement in enumerate(judgements.values()):
            layout = judgement.layout
            taken = [*(m for m, model in enumerate(layout.models) if model in position), -1]
            places = [*(position[model] for model in layout.models if model in position), -1]
            gram[judge][np.ix_(places, places)] = judgement.gram[np.ix_(taken, taken)]
            own_labels = reply_labels(layout)
            means[judge][np.ix_(places, own_labels.positions(classes))] = judgement.means[taken]
            variances[judge] = own_labels.variances(means[judge, -1], label_spread(judgement))
            ran[judge, places[:-1]] = True

        rows = np.array([layout.rows for layout in layouts], dtype=float)
        observations = np.array([layout.judged * min(layout.dimensions, layout.outputs) for layout in layouts])
        on = partial(torch.as_tensor, device=device)
        labels = Labels(on(rows), on(means[:, -1]), on(variances), bool(classes), layouts[0].outcome)
        return cls(on(gram), on(means), on(ran), on(observations).double(), labels)

    def select(self, parties: Sequence[int]) -> "Panel":
        some = list(parties)
        columns = [*parties, -1]
        return Panel(
            self.gram[some][:, columns][:, :, columns],
            self.means[some][:, columns],
            self.ran[some][:, some],
            self.observations[some],
            self.labels.select(some),
        )

    @property
    def own(self) -> Tensor:
        """The weights that pick each judge's own model, (parties, parties)."""
        return torch.ones_like(self.observations).diag()

    def peers(self, rows: Tensor) -> Tensor:
        """For each judge, weights on the other models that it ran, in proportion to `rows`, (parties, parties)."""
        return torch.nn.functional.normalize(self.ran * (1 - self.own) * rows, p=1, dim=1)

    def covariance(self, first: Tensor, second: Tensor) -> Tensor:
        """Between two weighted means of the models' predictions, over each judge's label variance, (parties,)."""
        return self._scaled(torch.einsum("qp,qpr,qr->q", first, self.gram[:, :-1, :-1], second))

    def with_labels(self, weights: Tensor) -> Tensor:
        """The same between a weighted mean of the predictions and the labels."""
        return self._scaled((weights * self.gram[:, -1, :-1]).sum(1))

    def correlation(self, weights: Tensor) -> Tensor:
        return (self.with_labels(weights) / self.covariance(weights, weights).sqrt()).nan_to_num(0, 0, 0).clamp(-1, 1)

    def _scaled(self, covariances: Tensor) -> Tensor:
        return torch.where(self.labels.varies, covariances / self.gram[:, -1, -1], 0)
