"""The parties' side of Data-OOB in one process, where nothing needs sealing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from drdv_fl.bagging.ensemble import Ensemble
from drdv_fl.bagging.fitting import OutOfBag, bagged_task, fit_bagged
from drdv_fl.bagging.judging import judge
from drdv_fl.bagging.table import Table, read_rows
from drdv_fl.flags import Flag
from drdv_fl.identity.secret import Secret
from drdv_fl.summary.batches import Keys
from drdv_fl.summary.judgement import Judgement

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
    def __init__(self, model: Any, keys: tuple[Keys, str | None], seed: int, min_rows: int, min_leaf: int) -> None:
        (self._model, self._task), self._secret = bagged_task(model), Secret.for_rehearsal(seed)
        self._keys, self._min_rows, self._min_leaf = keys, min_rows, min_leaf

    def fit(self, load: Callable[[], Any]) -> Fitted:
        table = read_rows(load, self._keys, self._task, self._secret, "", self._min_rows)
        return Fitted(table, *fit_bagged(self._model, table, self._secret.seed("bagging"), self._min_leaf))

    def judgements(self, parties: Mapping[str, Fitted | Flag], again: bool = False) -> dict[str, Judgement | Flag]:
        """If most of the same parties will be judged `again`, their predictions are kept."""
        ensembles = {name: party.ensemble for name, party in parties.items() if isinstance(party, Fitted)}
        return {
            name: party
            if isinstance(party, Flag)
            else judge(
                name, party.table, party.own, ensembles, NO_RELAY, party.remembered if again else Ensemble.predict
            )
            for name, party in parties.items()
        }
