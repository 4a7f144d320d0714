"""Which kind of outcome a consortium has."""

from drdv_fl.outcomes.many_classes import ManyClasses
from drdv_fl.outcomes.outcome import Labels, Outcome
from drdv_fl.outcomes.regression import Regression
from drdv_fl.outcomes.two_classes import TwoClasses


def outcome_for(labels: Labels) -> Outcome:
    """Only the classes that these parties hold count, so a party that is set aside does not change the kind."""
    if not labels.classes:
        return Regression()
    return TwoClasses() if int((labels.pooled_means > 0).sum()) <= 2 else ManyClasses()
