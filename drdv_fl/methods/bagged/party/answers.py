"""A party's two replies under Data-OOB: its learners, and its judgement of everyone's."""

from collections.abc import Sequence

import safetensors.numpy

from drdv_fl.methods.bagged.judgement import Judgement, SealedLearners
from drdv_fl.methods.bagged.learners.ensemble import Ensemble
from drdv_fl.methods.bagged.party.fitting import OutOfBag, bagged_task, fit_bagged
from drdv_fl.methods.bagged.party.judging import judge
from drdv_fl.methods.bagged.party.relay import open_learners, relay_hash, seal_learners
from drdv_fl.methods.bagged.party.table import read_rows
from drdv_fl.methods.protocol import Party


class Answers:
    """It reads the party's rows at once. If the notes are lost, the model is fitted again from the same seed."""

    def __init__(self, party: Party) -> None:
        self._party = party
        self._secret = party.membership.secret
        self._period = party.membership.occasion.period
        self._model, task = bagged_task(party.recipe.model)
        keys = party.recipe.keys
        self._table = read_rows(
            party.load, keys, task, self._secret, self._period, party.min_rows, party.row_counts, party.recipe.task
        )
        # A note is found again only if the rows are the same.
        self._note_name = self._secret.key(f"notes/{self._table.digest()}").hex()

    def learners(self) -> SealedLearners:
        party = self._party
        ensemble, own = self._fit()
        # The note is sealed, since it holds predictions for single rows and Flower may store it.
        party.notes.clear()
        party.notes[self._note_name] = party.key.own_secret.seal(self._note_name, safetensors.numpy.save(vars(own)))
        return seal_learners(ensemble, party.key.name, self._secret, self._period)

    def judgement(self, relayed: Sequence[bytes]) -> Judgement:
        """`relayed` are every party's signed learners."""
        party = self._party
        ensembles = open_learners(relayed, party.membership)
        if self._note_name in party.notes:
            note = party.key.own_secret.unseal(self._note_name, party.notes[self._note_name])
            own = OutOfBag(**safetensors.numpy.load(note))
        else:
            _, own = self._fit()
        return judge(party.key.name, self._table, own, ensembles, relay_hash(relayed))

    def _fit(self) -> tuple[Ensemble, OutOfBag]:
        return fit_bagged(self._model, self._table, self._secret.seed("bagging"), self._party.min_leaf)
