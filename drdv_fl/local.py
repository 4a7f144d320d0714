"""The valuation without Flower, for data that is all in one process."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import Any

from drdv_fl.arrays import Device, resolve_device
from drdv_fl.contributions.scoring import value_summaries
from drdv_fl.contributions.valuation import Valuation
from drdv_fl.errors import ConsortiumError, InputError, flag_for
from drdv_fl.features.model import ModelSource
from drdv_fl.flags import Flag
from drdv_fl.identity.secret import Secret
from drdv_fl.limits import COALITIONS, FEATURES, MIN_ROWS, check_party_count, checked_name
from drdv_fl.summary.build import BATCH_ROWS, Recipe, summarise
from drdv_fl.summary.labels import Task
from drdv_fl.summary.summary import Summary

log = logging.getLogger("drdv_fl")


def value_parties(
    model: ModelSource,
    parties: Mapping[str, Any],
    *,
    seed: int = 0,
    task: Task | None = None,
    inputs: str | None = None,
    target: str | None = None,
    features: int = FEATURES,
    batch_size: int = BATCH_ROWS,
    min_rows: int = MIN_ROWS,
    coalitions: int = COALITIONS,
    device: Device = "auto",
) -> Valuation:
    """Value each party's data as a Flower rehearsal with the same seed would.

    Parameters
    ----------
    model : torch.nn.Module or callable
        An instance keeps its weights; a factory is called under the seed.
    parties : mapping
        From each party's name to `(X, y)`, a Dataset or a DataLoader.
    task : "regression", "classification" or None
        By default floats are regression, and bools, text and integers that fit the model's outputs are classes.
    inputs, target : str or None
        The keys to read, if batches are dicts.
    features : int
        The size of the gradient sketch.
    min_rows : int
        A party with fewer rows is listed, not valued.
    coalitions : int
        Gains are exact if there are at most this many coalitions, and else sampled from about this many.

    Raises
    ------
    ConsortiumError
        If fewer than two parties are usable. Otherwise a party that fails is flagged, and its cause is logged.
    """
    if not isinstance(parties, Mapping):
        raise InputError(f"parties must map each party's name to its data, got a {type(parties).__name__}.")
    check_party_count(len(parties))
    names = [checked_name(name) for name in parties]
    recipe = Recipe(model, inputs, target, task, features, batch_size, resolve_device(device))
    secret = Secret.for_rehearsal(seed)

    replies: dict[str, Summary | Flag] = {}
    causes: dict[str, Exception] = {}
    for name in names:
        try:
            replies[name] = summarise(partial(parties.__getitem__, name), recipe, secret, "", min_rows)
        except Exception as error:
            replies[name], causes[name] = flag_for(error), error
    try:
        valuation = value_summaries(replies, rehearsal=True, seed=seed, coalitions=coalitions, device=device)
    except ConsortiumError as error:
        details = "".join(f"\nCause at {name!r}: {cause}" for name, cause in causes.items())
        raise ConsortiumError(f"{error}{details}") from next(iter(causes.values()), None)
    for name, cause in causes.items():
        log.warning("Party %r is not valued: %r", name, cause)
    return valuation
