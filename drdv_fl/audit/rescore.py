"""Computing an entry's shares again from the parties' signed summaries."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from drdv_fl.contributions.bagged import value_judgements
from drdv_fl.contributions.scoring import value_summaries
from drdv_fl.contributions.valuation import Valuation
from drdv_fl.errors import InputError
from drdv_fl.files import read_bounded
from drdv_fl.flags import Flag
from drdv_fl.identity.roster import identities
from drdv_fl.ledger.book import Draft
from drdv_fl.ledger.entries import Sources
from drdv_fl.ledger.ledger import summary_path
from drdv_fl.ledger.signed import sha256
from drdv_fl.rewards.bases import policy_parts
from drdv_fl.summary.envelope import MAX_BYTES, Occasion, open_reply
from drdv_fl.summary.forms import JUDGEMENT, SUMMARY, Form

TOLERANCE = 1e-4  # of the pot, for each party
METHODS: dict[str, tuple[Form[Any], Callable[..., Valuation]]] = {
    "deviation": (SUMMARY, value_summaries),
    "data-oob": (JUDGEMENT, value_judgements),
}


def rescore(draft: Draft, sources: Sources, folder: Path) -> float:
    """The largest difference from a recorded share. InputError gives the cause if that is too large."""
    allocation, largest = draft.allocation, 0.0
    for server_round, recorded in ({0: allocation.valuation} | allocation.checkpoints).items():
        occasion = Occasion(sources.consortium, sources.period, draft.origin.policy_hash, server_round)
        hashes = sources.summaries.get(server_round, {})
        replies = {
            name: _reply(name, recorded, hashes.get(name), folder, sources, occasion) for name in recorded.shares
        }
        score = METHODS[recorded.method][1]
        found = score(replies, rehearsal=recorded.rehearsal, seed=sources.seed, coalitions=sources.coalitions)
        old, new = (policy_parts(allocation.policy.weights, valuation, ()) for valuation in (recorded, found))
        members = {member.name for member in sources.roster.members} if sources.roster else set(replies)
        for name in replies:
            pairs = (old, new), (recorded.shares, found.shares), (recorded.held, found.held)
            largest = max(largest, *(abs(float(first[name] - second[name])) for first, second in pairs))
            if largest > TOLERANCE:
                raise InputError(f"the summaries give {name!r} a share that is {largest:.4%} of the pot from its own")
            if _standing(name, recorded, members) != _standing(name, found, members):
                raise InputError(f"the summaries give {name!r} other rows or another status than it records")
    return largest


def _standing(name: str, valuation: Valuation, members: set[str]) -> object:
    """All but the shares that the amounts depend on."""
    absent = name in valuation.absent and name in members
    return valuation.rows[name], absent, Flag.DOUBTFUL_LABELS in valuation.flags[name]


def _reply(
    name: str, recorded: Valuation, digest: str | None, folder: Path, sources: Sources, occasion: Occasion
) -> Any:
    if digest is None:
        return next(iter(recorded.flags[name]), Flag.NO_REPLY)
    path = summary_path(folder, digest)
    try:
        if sha256(reply := read_bounded(path, MAX_BYTES)) != digest:
            raise InputError("it was changed")
        signer, content = open_reply(
            reply, identities(sources.roster, sources.seed), occasion, METHODS[recorded.method][0]
        )
        if signer != name:
            raise InputError(f"{signer!r} signed it")
    except InputError as error:
        raise InputError(f"the summary of {name!r}, {path.name}: {error}") from None
    return content
