"""Computing an entry's shares again from the parties' signed summaries."""

from pathlib import Path

from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.book import Draft
from drdv_fl.ledger.entries import Sources
from drdv_fl.ledger.replies import value_again
from drdv_fl.rewards.bases import policy_parts
from drdv_fl.rule.valuation import Valuation

TOLERANCE = 1e-4  # of the pot, for each party


def rescore(draft: Draft, sources: Sources, folder: Path) -> float:
    """The largest difference from a recorded share. InputError gives the cause if that is too large."""
    largest = 0.0
    for server_round, recorded in draft.valuations.items():
        found = value_again(draft, server_round, folder)
        old, new = (policy_parts(draft.allocation.policy.weights, valuation, ()) for valuation in (recorded, found))
        members = {member.name for member in sources.roster.members} if sources.roster else set(recorded.shares)
        for name in recorded.shares:
            pairs = (old, new), (recorded.shares, found.shares), (recorded.held, found.held)
            largest = max(largest, *(abs(float(first[name] - second[name])) for first, second in pairs))
            if largest > TOLERANCE:
                raise InputError(f"the summaries give {name!r} a share that is {largest:.4%} of the pot from its own")
            if _standing(name, recorded, members) != _standing(name, found, members):
                raise InputError(f"the summaries give {name!r} other rows or another status than it records")
    return largest


def _standing(name: str, valuation: Valuation, members: set[str]) -> object:
    """All but the shares that the amounts depend on. A policy may decide by a party's flags what becomes of a hold."""
    absent = name in valuation.absent and name in members
    return valuation.rows[name], absent, valuation.flags[name] if valuation.rows[name] else ()
