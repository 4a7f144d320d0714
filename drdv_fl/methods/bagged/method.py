"""Valuing by Data-OOB: each party sends its learners to the others, and then judges everyone's on its own rows."""

from collections.abc import Sequence
from typing import Any

from drdv_fl.definitions.limits import MAX_BAGGED_PARTIES
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.bagged.judgement import Judgement, SealedLearners
from drdv_fl.methods.bagged.learners.union import Union
from drdv_fl.methods.bagged.party.answers import Answers
from drdv_fl.methods.bagged.party.in_process import InProcess
from drdv_fl.methods.bagged.party.relay import open_learners
from drdv_fl.methods.bagged.server.measuring import measure
from drdv_fl.methods.protocol import Membership, Method, Party
from drdv_fl.methods.recipe import Recipe
from drdv_fl.replies.content import Content
from drdv_fl.tables.models import forest


class Bagged:
    """See `Method` for each member."""

    name = "data-oob"
    max_parties = MAX_BAGGED_PARTIES
    reply = Judgement
    relayed = SealedLearners
    measure = staticmethod(measure)

    def default_model(self, inputs: int, classes: int | None, rows: int = 0) -> Any:
        return forest(bool(classes), rows)

    def answer(self, form: type[Content], party: Party, relayed: Sequence[bytes]) -> Content:
        answers = Answers(party)
        return answers.learners() if form is SealedLearners else answers.judgement(relayed)

    def shared_model(self, relayed: Sequence[bytes], membership: Membership) -> Union:
        return Union(open_learners(relayed, membership))

    def in_process(self, recipe: Recipe, secret: Secret, min_rows: int, min_leaf: int) -> InProcess:
        return InProcess(recipe, secret, min_rows, min_leaf)


METHOD: Method = Bagged()
