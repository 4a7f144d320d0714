"""A member's three answers under Data-OOB: its learners, its judgement of everyone's, and taking the union."""

from collections.abc import Callable, MutableMapping, Sequence
from typing import Any

import safetensors.numpy

from drdv_fl.bagging.ensemble import Ensemble
from drdv_fl.bagging.fitting import OutOfBag, bagged_task, fit_bagged
from drdv_fl.bagging.judging import judge
from drdv_fl.bagging.relay import open_learners, relay_hash, seal_learners
from drdv_fl.bagging.table import Table, read_rows
from drdv_fl.bagging.union import Union
from drdv_fl.site.member import Member
from drdv_fl.summary.build import Recipe
from drdv_fl.summary.envelope import Occasion
from drdv_fl.summary.judgement import Judgement, SealedLearners


class BaggedMember:
    """`notes` stay on the node between requests. If they are lost, the model is fitted again from the same seed."""

    def __init__(
        self,
        member: Member,
        occasion: Occasion,
        recipe: Recipe,
        load: Callable[[], Any],
        notes: MutableMapping[str, Any],
    ) -> None:
        self._member, self._occasion, self._recipe, self._load, self._notes = member, occasion, recipe, load, notes
        self._secret = member.consent(occasion)
        self._model, self._task = bagged_task(recipe.model)

    def learners(self) -> SealedLearners:
        table = self._table()
        ensemble, own = self._fit(table)
        # Sealed, since they are predictions for single rows and Flower may store them.
        purpose = self._purpose(table)
        self._notes.clear()
        self._notes[purpose] = self._member.key.own_secret.seal(purpose, safetensors.numpy.save(vars(own)))
        return seal_learners(ensemble, self._member.key.name, self._secret, self._occasion.period)

    def judgement(self, relayed: Sequence[bytes]) -> Judgement:
        ensembles, table = self._open(relayed), self._table()
        if (purpose := self._purpose(table)) in self._notes:
            own = OutOfBag(**safetensors.numpy.load(self._member.key.own_secret.unseal(purpose, self._notes[purpose])))
        else:
            own = self._fit(table)[1]
        return judge(self._member.key.name, table, own, ensembles, relay_hash(relayed))

    def union(self, relayed: Sequence[bytes]) -> Union:
        union = Union(self._open(relayed))
        self._notes.clear()
        if self._member.logbook:
            self._member.logbook.keep_union(self._occasion, union.to_bytes())
        return union

    def _table(self) -> Table:
        member, recipe, census = self._member, self._recipe, self._member.census()
        keys, period = (recipe.inputs, recipe.target), self._occasion.period
        table = read_rows(self._load, keys, self._task, self._secret, period, member.site.min_rows, census)
        if member.logbook and census:
            member.logbook.check_change(census.counts, member.site.min_rows)
            member.logbook.keep_census(census.counts)
        return table

    def _fit(self, table: Table) -> tuple[Ensemble, OutOfBag]:
        return fit_bagged(self._model, table, self._secret.seed("bagging"), self._member.site.min_leaf)

    def _open(self, relayed: Sequence[bytes]) -> dict[str, Ensemble]:
        return open_learners(relayed, self._member.identities(), self._occasion, self._secret)

    def _purpose(self, table: Table) -> str:
        return self._secret.key(f"notes/{table.digest()}").hex()
