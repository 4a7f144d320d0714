"""The parties' side of Data-OOB in one process, where nothing needs sealing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.flags import Flag
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.bagged.judgement import Judgement
from drdv_fl.methods.bagged.learners.ensemble import Ensemble
from drdv_fl.methods.bagged.party.fitting import OutOfBag, bagged_task, fit_bagged
from drdv_fl.methods.bagged.party.judging import judge
from drdv_fl.methods.bagged.party.table import Table, read_rows
from drdv_fl.methods.recipe import Recipe

NO_RELAY = "0" * 64


@dataclass(frozen=True)
class Fitted:
    table: Table
    ensemble: Ensemble
    own: OutOfBag
    _seen: WeakKeyDictionary[Ensemble, NDArray[np.float32]] = field(default_factory=WeakKeyDictionary)

    def remembered(self, ensemble: Ensemble, X: NDArray[np.float32]) -> NDArray[np.float32]:
        """An ensemble's predictions on this party's judged rows, `X`."""
        if ensemble not in self._seen:
            self._seen[ensemble] = ensemble.predict(X)
        return self._seen[ensemble]


class InProcess:
    """See the protocol of this name for each member."""

    def __init__(self, recipe: Recipe, secret: Secret, min_rows: int, min_leaf: int) -> None:
        self._model, self._task = bagged_task(recipe.model)
        self._recipe = recipe
        self._secret = secret
        self._min_rows = min_rows
        self._min_leaf = min_leaf

    def prepare(self, load: Callable[[], Any]) -> Fitted:
        table = read_rows(
            load, self._recipe.keys, self._task, self._secret, "", self._min_rows, named=self._recipe.task
        )
        ensemble, own = fit_bagged(self._model, table, self._secret.seed("bagging"), self._min_leaf)
        return Fitted(table, ensemble, own)

    def replies(self, prepared: Mapping[str, Fitted | Flag], *, again: bool = False) -> dict[str, Judgement | Flag]:
        ensembles = {name: party.ensemble for name, party in prepared.items() if isinstance(party, Fitted)}

        def judgement(name: str, party: Fitted) -> Judgement:
            predict = party.remembered if again else Ensemble.predict
            return judge(name, party.table, party.own, ensembles, NO_RELAY, predict)

        return {name: party if isinstance(party, Flag) else judgement(name, party) for name, party in prepared.items()}
