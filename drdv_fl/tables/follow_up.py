"""A table's columns of follow-up time and event."""

import re
from collections.abc import Iterable, Sequence

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.spelling import folded
from drdv_fl.tables.cells import FEW_VALUES, Column
from drdv_fl.tables.encodings import Target
from drdv_fl.tables.target import choose_target

# The values that need no --positive: that of a censored time, and that of an event.
EVENT_CODES = [
    ("0", "1"),
    ("no", "yes"),
    ("false", "true"),
    ("censored", "event"),
    *((alive, dead) for alive in ("alive", "living", "censored") for dead in ("dead", "died", "deceased")),
]

_UNIT = "(time|days?|weeks?|months?|years?)"
_FOLLOW_UP = re.compile(
    rf"time|tte|.*follow_?up_?{_UNIT}?|({_UNIT}_)?(of_)?follow_?up|(fu|surv|survival|os|pfs|dfs|rfs|efs)_?{_UNIT}"
    rf"|(overall_)?survival|{_UNIT}_to_(death|event|relapse|recurrence|progression|last_.*)"
)
_MAY_BE_FOLLOW_UP = re.compile(rf"t|duration|{_UNIT}|{_UNIT}_(to|until)_.*")  # as is the time to an operation
_EVENT = re.compile(r"(.*_)?(event|status|dead|death|died|censor(ed)?)(_.*)?|e")


def survival_target(event: Column, time: str, positive: Sequence[str]) -> tuple[Target, str]:
    """As `choose_target`, for the column of the `event` and the name of that of its `time`."""
    if not positive:
        values = set(event.names())
        positive = [happened for censored, happened in EVENT_CODES if values == {censored, happened}]
        if not positive or "censor" in folded(event.name):
            raise InputError(
                f"Name the values of {event.name!r} that mean that the event happened, with --positive. It holds "
                f"{sorted(values)!r:.200}."
            )
    target, _ = choose_target(event, None, positive)
    note = f"Target: the time {time!r} until {event.name!r} is one of {list(positive)}. Other times are censored."
    return target.model_copy(update={"time": time}), note


def refuse_unnamed_survival(target: Column, predictors: Iterable[Column]) -> None:
    """Raise InputError if the `target` and one of the `predictors` look like an event and its time, in either order."""
    for column in predictors:
        for event, time in ((target, column), (column, target)):
            if _are_event_and_time(event, time, must_be_named=event is column):
                raise InputError(
                    f"{time.name!r} and {event.name!r} look like a follow-up time and its event. If they are, pass "
                    f"--time {time.name!r} --target {event.name!r}. If not, drop {column.name!r} with --exclude, or "
                    "keep it with --allow-leak."
                )


def _are_event_and_time(event: Column, time: Column, must_be_named: bool) -> bool:
    if len(event.values) != 2 or not time.is_numeric or len(time.values) <= FEW_VALUES or time.values[0] < 0:
        return False
    event_name, time_name = (re.sub(r"[\W_]+", "_", folded(column.name)).strip("_") for column in (event, time))
    if _EVENT.fullmatch(event_name):
        return bool(_FOLLOW_UP.fullmatch(time_name) or _MAY_BE_FOLLOW_UP.fullmatch(time_name))
    return not must_be_named and bool(_FOLLOW_UP.fullmatch(time_name))
