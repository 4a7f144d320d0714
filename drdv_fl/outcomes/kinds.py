"""Every choice among the kinds of outcome. No other module imports an outcome in order to choose it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import Task
from drdv_fl.outcomes.classes import ClassColumns, ClassReply, SimulatedClasses, numbered_classes
from drdv_fl.outcomes.cox import SimulatedSurvival
from drdv_fl.outcomes.many_classes import ManyClasses
from drdv_fl.outcomes.outcome import Labels, Outcome
from drdv_fl.outcomes.positions import Positions, PositionsReply
from drdv_fl.outcomes.protocols import LabelColumns, LabelLayout, ReplyLabels, SimulatedLabels
from drdv_fl.outcomes.reading import NUMBER_KINDS
from drdv_fl.outcomes.regression import Regression, RegressionColumns, RegressionReply, SimulatedRegression
from drdv_fl.outcomes.survival import Survival, SurvivalColumns, SurvivalReply, refuse_times_and_events, survival_pairs
from drdv_fl.outcomes.two_classes import TwoClasses


def columns_for(labels: NDArray[Any], task: Task | None, outputs: int | None) -> LabelColumns:
    """At a site: the columns for labels like these, which have passed `checked_labels`.

    With no `task`, floats are regression. Bools and text are classes, and so are integers, which must then fit the
    model's number of `outputs` if that is given. Several numbers a row are always as many regression columns, such as
    one for each diagnosis that a patient may have, but without a `task` a pair that could be a time and an event is
    refused.
    """
    if task == "survival":
        return SurvivalColumns()
    if task is None:
        refuse_times_and_events(labels)
    width = labels.shape[1]
    undeclared_floats = task is None and labels.dtype.kind == "f"
    several_numbers = width > 1 and labels.dtype.kind in NUMBER_KINDS
    if task == "regression" or undeclared_floats or several_numbers:
        return RegressionColumns(width)
    return ClassColumns(outputs if task is None else None)


def reply_labels(layout: LabelLayout) -> ReplyLabels:
    """At the server: how to read the labels of a reply with this header."""
    if layout.outcome:
        return SurvivalReply(layout.outputs) if layout.outcome == "survival" else PositionsReply(layout.outputs)
    if layout.classes is None:
        return RegressionReply(layout.outputs)
    return ClassReply(layout.classes)


def outcome_for(labels: Labels) -> Outcome:
    """In the rule: the outcome of the parties with these `labels`.

    Only the classes that these parties hold count, so a party that is set aside does not change the kind.
    """
    if labels.outcome:
        return Survival() if labels.outcome == "survival" else Positions()
    if not labels.classes:
        return Regression()
    held_classes = int((labels.pooled_means > 0).sum())
    return TwoClasses() if held_classes <= 2 else ManyClasses()


def simulated_labels(y: NDArray[Any], classes: int | None) -> SimulatedLabels:
    """In a simulation: how to treat labels like `y`, as `encoded_labels` gave them and their `classes`."""
    if y.ndim > 1:
        return SimulatedSurvival()
    return SimulatedClasses(classes) if classes else SimulatedRegression()


def encoded_labels(y: NDArray[Any]) -> tuple[NDArray[Any], int | None]:
    """A whole table's labels as a simulation holds them, and the `classes` for `simulated_labels`.

    Pairs are times and events, and other floats are regression. Any other labels become classes numbered from 0.
    """
    if y.ndim > 1:
        return survival_pairs(y), None
    if y.dtype.kind == "f":
        return y.astype(np.float64), None
    return numbered_classes(y)
