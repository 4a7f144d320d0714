"""The wording in which reports and statements differ between methods."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Words:
    """What a method tells a reader about itself. Each field is plain text, which the templates escape.

    Attributes
    ----------
    score_name
        The heading for what a valuation's `deviation` holds.
    score_basis
        The basis that pays by that score. It completes "Pay follows ...".
    score_basis_warning
        Sentences on the risks of that basis, or "" if it has none of its own.
    scatter_title, scatter_caption
        The heading and the opening sentences of the chart of that score against the gain.
    heat_map_caption
        The opening sentence of the chart of who helps whom, whose rows help its columns.
    procedure
        Sentences on what each party did, and on what left it.
    gain
        A sentence on what a party's DRGE gain measures.
    own_gain
        The same, addressed to one party. It is followed by ", where 1 is the common rate."
    limitation
        Sentences on the main limit of the method's scores.
    """

    score_name: str
    score_basis: str
    score_basis_warning: str
    scatter_title: str
    scatter_caption: str
    heat_map_caption: str
    procedure: str
    gain: str
    own_gain: str
    limitation: str
