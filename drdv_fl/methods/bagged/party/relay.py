"""Learners on their way from one party, through the server, to the others."""

import hashlib
import logging
from collections.abc import Sequence

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_BAGGED_PARTIES
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.bagged.judgement import SealedLearners
from drdv_fl.methods.bagged.learners.ensemble import Ensemble
from drdv_fl.methods.protocol import Membership
from drdv_fl.replies.envelope import open_reply

log = logging.getLogger("drdv_fl")


def seal_learners(ensemble: Ensemble, party: str, secret: Secret, period: str) -> SealedLearners:
    return SealedLearners(secret.seal(_purpose(party, period), ensemble.to_bytes()))


def open_learners(relayed: Sequence[bytes], membership: Membership) -> dict[str, Ensemble]:
    """The ensembles that pass their checks, by party.

    The server hands on only what members signed, so anything else is its doing, and ends the exchange.
    """
    if len(relayed) > MAX_BAGGED_PARTIES:
        raise PartyError(Flag.WRONG_SHAPE, f"The server sent over {MAX_BAGGED_PARTIES} ensembles.")
    ensembles = {}
    for envelope in relayed:
        party, content = open_reply(envelope, membership.identity_of, membership.occasion, SealedLearners)
        if isinstance(content, Flag):
            continue
        try:
            opened = membership.secret.unseal(_purpose(party, membership.occasion.period), content.sealed)
            ensembles[party] = Ensemble.from_bytes(opened)
        except InputError as error:
            log.warning("The learners of %r are not run: %s.", party, error)
    return ensembles


def relay_hash(relayed: Sequence[bytes]) -> str:
    return hashlib.sha256(b"".join(sorted(hashlib.sha256(envelope).digest() for envelope in relayed))).hexdigest()


def _purpose(party: str, period: str) -> str:
    """With the name in it, a party cannot hand in another's sealed learners as its own. No name holds a tab."""
    return f"learners/{period}\t{party}"
