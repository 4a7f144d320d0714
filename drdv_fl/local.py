"""The valuation without Flower, for data that is all in one process."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from drdv_fl.arrays import Device, resolve_device
from drdv_fl.errors import ConsortiumError, InputError, flag_for
from drdv_fl.features.model import is_bagged
from drdv_fl.flags import Flag
from drdv_fl.identity.secret import Secret
from drdv_fl.limits import (
    COALITIONS,
    FEATURES,
    MAX_BAGGED_PARTIES,
    MAX_PARTIES,
    MIN_LEAF_ROWS,
    MIN_ROWS,
    Task,
    check_party_count,
    checked_name,
)
from drdv_fl.methods.gradients.scoring import value_summaries
from drdv_fl.rule.valuation import Valuation
from drdv_fl.summary.batches import Keys
from drdv_fl.summary.build import BATCH_ROWS, Recipe, summarise

if TYPE_CHECKING:
    from drdv_fl.bagging.union import Union

log = logging.getLogger("drdv_fl")

Reply = TypeVar("Reply")


def value_parties(
    model: Any,
    parties: Mapping[str, Any],
    *,
    seed: int = 0,
    task: Task | None = None,
    inputs: Keys = None,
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
    model : torch.nn.Module, callable, Kernel or bagged model
        A network's instance keeps its weights; a factory is called under the seed. A bagged model of scikit-learn's
        is valued by Data-OOB, as in `value_bagged`.
    parties : mapping
        From each party's name to `(X, y)`, a Dataset or a DataLoader.
    task : "regression", "classification" or None
        By default floats are regression, and bools, text and integers that fit the model's outputs are classes.
    inputs, target : str or None
        The keys to read, if batches are dicts. `inputs` may be several.
    features : int
        The size of the gradient sketch.
    min_rows : int
        A party with fewer rows is listed, not valued.
    coalitions : int
        The values of whole parties, should they be read, are exact up to this many coalitions and sampled beyond.

    Raises
    ------
    ConsortiumError
        If fewer than two parties are usable. Otherwise a party that fails is flagged, and its cause is logged.
    """
    shared: dict[str, Any] = {"seed": seed, "coalitions": coalitions, "device": resolve_device(device)}
    if is_bagged(model):
        return value_bagged(model, parties, inputs=inputs, target=target, min_rows=min_rows, **shared).valuation
    recipe = Recipe(model, inputs, target, task, features, batch_size, shared["device"])
    ask = partial(summarise, recipe=recipe, secret=Secret.for_rehearsal(seed), period="", min_rows=min_rows)
    return _valued(parties, MAX_PARTIES, ask, partial(value_summaries, rehearsal=True, **shared))[0]


class BaggedResult(NamedTuple):
    valuation: Valuation
    model: "Union"


def value_bagged(
    model: Any,
    parties: Mapping[str, Any],
    *,
    seed: int = 0,
    inputs: Keys = None,
    target: str | None = None,
    min_rows: int = MIN_ROWS,
    min_leaf: int = MIN_LEAF_ROWS,
    coalitions: int = COALITIONS,
    device: Device = "auto",
) -> BaggedResult:
    """Value each party by Data-OOB, as a Flower rehearsal with the same seed would, and unite their models.

    Each party fits a copy of `model`, a forest or a bagging model of scikit-learn's, with at least `min_leaf` rows in
    a leaf. The rest is as in `value_parties`.
    """
    # Only those who bring a bagged model pay for importing scikit-learn.
    from drdv_fl.bagging.in_process import InProcess
    from drdv_fl.bagging.union import Union
    from drdv_fl.methods.bagged.scoring import value_judgements

    exchange = InProcess(model, (inputs, target), seed, min_rows, min_leaf)
    score = partial(value_judgements, rehearsal=True, seed=seed, coalitions=coalitions, device=resolve_device(device))
    valuation, fitted = _valued(parties, MAX_BAGGED_PARTIES, exchange.fit, lambda x: score(exchange.judgements(x)))
    return BaggedResult(valuation, Union({name: fitted[name].ensemble for name in valuation.judges}))


def _valued(
    parties: Mapping[str, Any],
    limit: int,
    ask: Callable[[Callable[[], Any]], Reply],
    score: Callable[[Mapping[str, Reply | Flag]], Valuation],
) -> tuple[Valuation, dict[str, Reply]]:
    """The valuation, and the replies of the parties that gave one."""
    if not isinstance(parties, Mapping):
        raise InputError(f"parties must map each party's name to its data, got a {type(parties).__name__}.")
    check_party_count(len(parties), limit)
    replies: dict[str, Reply] = {}
    causes: dict[str, Exception] = {}
    for name in [checked_name(name) for name in parties]:
        try:
            replies[name] = ask(partial(parties.__getitem__, name))
        except Exception as error:
            causes[name] = error
    try:
        valuation = score({**replies, **{name: flag_for(cause) for name, cause in causes.items()}})
    except ConsortiumError as error:
        details = "".join(f"\nCause at {name!r}: {cause}" for name, cause in causes.items())
        raise ConsortiumError(f"{error}{details}") from next(iter(causes.values()), None)
    for name, cause in causes.items():
        log.warning("Party %r is not valued: %r", name, cause)
    return valuation, replies
