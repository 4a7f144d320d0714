"""The valuation without Flower, for data that is all in one process."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from drdv_fl.definitions.errors import ConsortiumError, InputError, flag_for
from drdv_fl.definitions.limits import (
    COALITIONS,
    FEATURES,
    MIN_LEAF_ROWS,
    MIN_ROWS,
    Task,
    check_party_count,
    checked_name,
)
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.protocol import Method
from drdv_fl.methods.recipe import BATCH_ROWS, Recipe
from drdv_fl.methods.registry import method_for_model, method_named
from drdv_fl.methods.scorer import Scorer
from drdv_fl.numerics.arrays import Device, resolve_device
from drdv_fl.patients.batches import Keys
from drdv_fl.rule.valuation import Valuation

if TYPE_CHECKING:
    from drdv_fl.methods.bagged.learners.union import Union

log = logging.getLogger("drdv_fl")


class Rehearsal:
    """Both sides of a valuation in one process, under a secret that comes from `seed`.

    Attributes
    ----------
    parties : InProcess
        The method's side at the parties.
    scorer : Scorer
    """

    def __init__(
        self,
        method: Method,
        recipe: Recipe,
        seed: int,
        min_rows: int = MIN_ROWS,
        min_leaf: int = MIN_LEAF_ROWS,
        coalitions: int = COALITIONS,
    ) -> None:
        self.scorer = Scorer(method, True, seed, coalitions, resolve_device(recipe.device))
        self.parties = method.in_process(recipe, Secret.for_rehearsal(seed), min_rows, min_leaf)

    def value(self, prepared: Mapping[str, Any], *, again: bool = False) -> Valuation:
        """From what each party `prepared`, or its flag. With `again`, work is kept for another call."""
        return self.scorer.value(self.parties.replies(prepared, again=again))


def value_parties(
    model: Any,
    parties: Mapping[str, Any],
    *,
    seed: int = 0,
    task: Task | None = None,
    inputs: Keys = None,
    target: str | None = None,
    patient: str | None = None,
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
        From each party's name to `(X, y)`, a Dataset or a DataLoader. If a patient can have several rows, add each
        row's patient id: `(X, y, ids)`, or a Dataset of `(x, y, id)`.
    task : "regression", "classification", "survival" or None
        By default floats are regression, and bools, text and integers that fit the model's outputs are classes, also
        one for each pixel or token. For survival, a row's labels are its time and then its event, as 0 or 1.
    inputs, target, patient : str or None
        The keys to read, if batches are dicts. `inputs` may be several, and `patient` is that of the ids.
    features : int
        The size of the gradient sketch.
    min_rows : int
        A party with fewer patients is listed, not valued.
    coalitions : int
        The values of whole parties, should they be read, are exact up to this many coalitions and sampled beyond.

    Raises
    ------
    ConsortiumError
        If fewer than two parties are usable. Otherwise a party that fails is flagged, and its cause is logged.
    """
    recipe = Recipe(model, inputs, target, task, features, batch_size, device, patient)
    rehearsal = Rehearsal(method_for_model(model), recipe, seed, min_rows, coalitions=coalitions)
    valuation, _ = _value_all(rehearsal, parties)
    return valuation


class BaggedResult(NamedTuple):
    valuation: Valuation
    model: "Union"


def value_bagged(
    model: Any,
    parties: Mapping[str, Any],
    *,
    seed: int = 0,
    task: Task | None = None,
    inputs: Keys = None,
    target: str | None = None,
    patient: str | None = None,
    min_rows: int = MIN_ROWS,
    min_leaf: int = MIN_LEAF_ROWS,
    coalitions: int = COALITIONS,
    device: Device = "auto",
) -> BaggedResult:
    """Value each party by Data-OOB, as a Flower rehearsal with the same seed would, and unite their models.

    Each party fits a copy of `model`, a forest or a bagging model of scikit-learn's, with at least `min_leaf` patients
    in a leaf. The rest is as in `value_parties`.
    """
    from drdv_fl.methods.bagged.learners.union import Union  # only a bagged model pays for importing scikit-learn

    recipe = Recipe(model, inputs, target, task, device=device, patient=patient)
    rehearsal = Rehearsal(method_named("data-oob"), recipe, seed, min_rows, min_leaf, coalitions)
    valuation, fitted = _value_all(rehearsal, parties)
    return BaggedResult(valuation, Union({name: fitted[name].ensemble for name in valuation.judges}))


def _value_all(rehearsal: Rehearsal, parties: Mapping[str, Any]) -> tuple[Valuation, dict[str, Any]]:
    """The valuation, and what each party prepared. One that fails is flagged, and its cause is logged."""
    if not isinstance(parties, Mapping):
        raise InputError(f"parties must map each party's name to its data, got a {type(parties).__name__}.")
    check_party_count(len(parties), rehearsal.scorer.method.max_parties)
    prepared: dict[str, Any] = {}
    causes: dict[str, Exception] = {}
    for name in [checked_name(name) for name in parties]:
        try:
            prepared[name] = rehearsal.parties.prepare(partial(parties.__getitem__, name))
        except Exception as error:
            causes[name] = error
    try:
        valuation = rehearsal.value(prepared | {name: flag_for(cause) for name, cause in causes.items()})
    except ConsortiumError as error:
        details = "".join(f"\nCause at {name!r}: {cause}" for name, cause in causes.items())
        raise ConsortiumError(f"{error}{details}") from next(iter(causes.values()), None)
    for name, cause in causes.items():
        log.warning("Party %r is not valued: %r", name, cause)
    return valuation, prepared
