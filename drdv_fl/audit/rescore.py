"""Computing an entry's shares again from the parties' signed summaries."""

from pathlib import Path

from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.drafts import Draft
from drdv_fl.ledger.entries import Sources
from drdv_fl.ledger.replies import value_again
from drdv_fl.rewards.bases import policy_parts
from drdv_fl.rule.valuation import Valuation

TOLERANCE = 1e-4  # of the pot, for each party


def rescore(draft: Draft, sources: Sources, folder: Path) -> float:
    """Score every round of `draft` again, and return the largest difference from a recorded share.

    Parameters
    ----------
    sources : Sources
        Those that the draft records.
    folder : Path
        The folder of signed summaries.

    Returns
    -------
    float
        A part of the pot, from 0 to `TOLERANCE`.

    Raises
    ------
    InputError
        If a share differs by more, or a party's rows or status differ at all. The message gives the bare cause.
    """
    weights = draft.allocation.policy.weights
    largest = 0.0
    for server_round, recorded in draft.valuations.items():
        found = value_again(draft, server_round, folder)
        recorded_parts = policy_parts(weights, recorded, ())
        found_parts = policy_parts(weights, found, ())
        members = {member.name for member in sources.roster.members} if sources.roster else set(recorded.shares)
        for name in recorded.shares:
            largest = max(
                largest,
                abs(float(recorded_parts[name] - found_parts[name])),
                abs(recorded.shares[name] - found.shares[name]),
                abs(recorded.held[name] - found.held[name]),
            )
            if largest > TOLERANCE:
                raise InputError(
                    f"the summaries give {name!r} a share that is {largest:.4%} of the pot from the recorded one"
                )
            if _rows_and_status(name, recorded, members) != _rows_and_status(name, found, members):
                raise InputError(f"the summaries give {name!r} other rows or another status than it records")
    return largest


def _rows_and_status(name: str, valuation: Valuation, members: set[str]) -> object:
    """What a party's amount depends on besides its share. A policy may decide by the flags what becomes of a hold."""
    rows = valuation.rows[name]
    absent = name in valuation.absent and name in members
    flags = valuation.flags[name] if rows else ()
    return rows, valuation.patients[name], absent, flags
