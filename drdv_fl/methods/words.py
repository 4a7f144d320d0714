"""The wording in which reports and statements differ between methods."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Words:
    """Each field is plain text."""

    score_name: str  # of what a valuation's `deviation` holds
