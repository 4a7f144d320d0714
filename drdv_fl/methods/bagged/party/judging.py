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
    """The judgement of the party `name`, on the rows of its `table` that `own` has predictions for.

    Parameters
    ----------
    ensembles
        By party, those that passed their checks.
    relay
        A hash of all that were sent.
    predict
        Runs an ensemble on the judged rows.
    """
    layout = table.layout
    X = table.X[own.judged]
    peers = {peer: ensemble for peer, ensemble in ensembles.items() if peer != name and ensemble.layout.fits(layout)}
    names = sorted([name, *peers])
    classes = all_classes([layout.classes, *(ensemble.layout.classes for ensemble in peers.values())])

    Y = widened(table.Y[own.judged], layout.classes, classes)
    columns = np.empty((len(names) + 1, *Y.shape))  # each party's predictions, and then the labels
    for position, party in enumerate(names):
        if party == name:
            columns[position] = widened(own.predictions, layout.classes, classes)
        else:
            columns[position] = widened(predict(peers[party], X), peers[party].layout.classes, classes)
    if not classes:
        centre = Y.mean(0, dtype=float)
        reach = MAX_SPREADS * Y.std(0, dtype=float)
        columns[:-1].clip(centre - reach, centre + reach, out=columns[:-1])
    columns[-1] = Y

    covariance = np.atleast_2d(np.cov(Y.T, bias=True))
    described = JudgementLayout(
        relay=relay,
        models=tuple(names),
        inputs=layout.inputs,
        outputs=Y.shape[1],
        classes=classes or None,
        rows=len(table.X),
        source=table.source,
        outcome="survival" if table.outcome else None,
        repeats=max(1.0, float(own.repeats)),
        # The participation ratio, trace(C)^2 / trace(C^2).
        dimensions=max(1.0, covariance.trace() ** 2 / (np.square(covariance).sum() or 1)),
    )
    means = columns.mean(1, dtype=float)
    return Judgement(described, _covariances(columns, means), means, table.tally)


def _covariances(columns: NDArray[np.float64], means: NDArray[np.float64]) -> NDArray[np.float64]:
    """Between the `columns`, (n, rows, outputs), around their `means`, and summed over the outputs, (n, n)."""
    count, rows, _ = columns.shape
    centres = torch.from_numpy(means)[:, None]
    gram = centres.new_zeros(count, count)
    for part in torch.from_numpy(columns).split(1 + CHUNK_VALUES // means.size, dim=1):
        centred = (part - centres).flatten(1)
        gram.addmm_(centred, centred.T, alpha=1 / rows)
    return ((gram + gram.T) / 2).numpy()  # the server refuses one that is not exactly symmetric
