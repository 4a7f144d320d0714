"""A party as a judge: scoring its own rows under every party's learners."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from numpy.typing import NDArray

from drdv_fl.methods.bagged.judgement import Judgement, JudgementLayout
from drdv_fl.methods.bagged.learners.ensemble import Ensemble, widened
from drdv_fl.methods.bagged.party.fitting import OutOfBag
from drdv_fl.methods.bagged.party.table import Table
from drdv_fl.outcomes.labels import all_classes

MAX_SPREADS = 5  # a prediction counts as no further than this from the judge's mean, in its labels' standard deviations
CHUNK_VALUES = 2**22

Predict = Callable[[Ensemble, NDArray[np.float32]], NDArray[np.float32]]


def judge(
    name: str,
    table: Table,
    own: OutOfBag,
    ensembles: Mapping[str, Ensemble],
    relay: str,
    predict: Predict = Ensemble.predict,
) -> Judgement:
    """`ensembles` are those that passed their checks, and `relay` identifies all that were sent."""
    layout, X = table.layout, table.X[own.judged]
    peers = {peer: ensemble for peer, ensemble in ensembles.items() if peer != name and ensemble.layout.fits(layout)}
    names = sorted([name, *peers])
    classes = all_classes([layout.classes, *(ensemble.layout.classes for ensemble in peers.values())])

    Y = widened(table.Y[own.judged], layout.classes, classes)
    columns = np.empty((len(names) + 1, *Y.shape))
    for peer, column in zip(names, columns, strict=False):
        found = own.predictions if peer == name else predict(peers[peer], X)
        column[:] = widened(found, peers[peer].layout.classes if peer != name else layout.classes, classes)
    if not classes:
        centre, reach = Y.mean(0, dtype=float), MAX_SPREADS * Y.std(0, dtype=float)
        columns[:-1].clip(centre - reach, centre + reach, out=columns[:-1])
    columns[-1] = Y

    means, gram = torch.from_numpy(columns.mean(1, dtype=float)), torch.from_numpy(np.zeros((len(columns),) * 2))
    for part in torch.from_numpy(columns).split(1 + CHUNK_VALUES // means.numel(), dim=1):
        centred = (part - means[:, None]).flatten(1)
        gram.addmm_(centred, centred.T, alpha=1 / len(X))
    covariance = np.atleast_2d(np.cov(Y.T, bias=True))
    described = JudgementLayout(
        relay=relay,
        models=tuple(names),
        inputs=layout.inputs,
        outputs=Y.shape[1],
        classes=classes or None,
        rows=len(table.X),
        repeats=max(1.0, float(own.repeats)),
        dimensions=max(1.0, covariance.trace() ** 2 / (np.square(covariance).sum() or 1)),
    )
    return Judgement(described, ((gram + gram.T) / 2).numpy(), means.numpy(), table.tally)
