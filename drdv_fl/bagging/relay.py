"""Learners on their way from one party, through the server, to the others."""

import hashlib
import logging
from collections.abc import Callable, Sequence

from drdv_fl.bagging.ensemble import Ensemble
from drdv_fl.errors import InputError, PartyError
from drdv_fl.flags import Flag
from drdv_fl.identity.keys import Identity
from drdv_fl.identity.secret import Secret
from drdv_fl.limits import MAX_BAGGED_PARTIES
from drdv_fl.summary.envelope import Occasion, open_reply
from drdv_fl.summary.forms import LEARNERS
from drdv_fl.summary.judgement import SealedLearners

log = logging.getLogger("drdv_fl")


def seal_learners(ensemble: Ensemble, party: str, secret: Secret, period: str) -> SealedLearners:
    return SealedLearners(secret.seal(_purpose(party, period), ensemble.to_bytes()))


def open_learners(
    relayed: Sequence[bytes], identity_of: Callable[[str], Identity | None], occasion: Occasion, secret: Secret
) -> dict[str, Ensemble]:
    """The ensembles that pass their checks, by party.

    The server hands on only what members signed, so anything else is its doing, and ends the exchange.
    """
    if len(relayed) > MAX_BAGGED_PARTIES:
        raise PartyError(Flag.WRONG_SHAPE, f"The server sent over {MAX_BAGGED_PARTIES} ensembles.")
    ensembles = {}
    for party, content in (open_reply(envelope, identity_of, occasion, LEARNERS) for envelope in relayed):
        try:
            if isinstance(content, SealedLearners):
                ensembles[party] = Ensemble.from_bytes(secret.unseal(_purpose(party, occasion.period), content.sealed))
        except InputError as error:
            log.warning("The learners of %r are not run: %s.", party, error)
    return ensembles


def relay_hash(relayed: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(envelope).digest() for envelope in relayed))).hexdigest()


def _purpose(party: str, period: str) -> str:
    """With the name in it, a party cannot hand in another's sealed learners as its own. No name holds a tab."""
    return f"learners/{period}\t{party}"
