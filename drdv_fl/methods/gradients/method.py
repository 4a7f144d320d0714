"""Valuing by gradient features: each party sends one blinded summary."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_PARTIES
from drdv_fl.features.pinning import weights_hash
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.party.encoders import network_of
from drdv_fl.methods.gradients.party.summarise import summarise
from drdv_fl.methods.gradients.server.measuring import measure
from drdv_fl.methods.gradients.summary import Summary
from drdv_fl.methods.protocol import Load, Membership, Method, Party
from drdv_fl.methods.recipe import Recipe
from drdv_fl.replies.content import Content
from drdv_fl.tables.models import network


class Gradients:
    """See `Method` for each member."""

    name = "deviation"
    max_parties = MAX_PARTIES
    reply = Summary
    relayed = None
    measure = staticmethod(measure)

    def default_model(self, inputs: int, classes: int | None, rows: int = 0) -> Any:
        return partial(network, inputs, classes or 1)

    def answer(self, form: type[Content], party: Party, relayed: Sequence[bytes]) -> Summary:
        occasion = party.membership.occasion
        period = occasion.period
        if occasion.server_round:
            # Each round has a rotation of its own. No period's name holds a tab.
            period = f"{period}\t{occasion.server_round}"
        elif party.roster and (found := weights_hash(network_of(party.recipe))) != party.roster.weights:
            raise PartyError(
                Flag.UNPINNED_WEIGHTS,
                f"The hash of the model's fixed weights is {found}, and the roster pins {party.roster.weights}. "
                "Weights are fixed in an instance, in a pretrained model, and in a factory that sets its own seed. "
                "Use a factory of random weights that sets no seed, or pin them in the roster.",
            )
        return summarise(party.load, party.recipe, party.membership.secret, period, party.min_rows, party.row_counts)

    def shared_model(self, relayed: Sequence[bytes], membership: Membership) -> None:
        """A network reaches the parties through the strategy that trains it."""

    def in_process(self, recipe: Recipe, secret: Secret, min_rows: int, min_leaf: int) -> "_InProcess":
        return _InProcess(recipe, secret, min_rows)


@dataclass(frozen=True)
class _InProcess:
    recipe: Recipe
    secret: Secret
    min_rows: int

    def prepare(self, load: Load) -> Summary:
        return summarise(load, self.recipe, self.secret, "", self.min_rows)

    def replies(self, prepared: Mapping[str, Summary | Flag], *, again: bool = False) -> Mapping[str, Summary | Flag]:
        return prepared


METHOD: Method = Gradients()
