"""Whether a site would be valued, found out in seconds and without sending or logging anything."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MIN_FEATURES
from drdv_fl.methods.protocol import Method
from drdv_fl.patients.batches import BatchKeys, read_batches
from drdv_fl.patients.forms import training_rows
from drdv_fl.site.member import Holdings, Question
from drdv_fl.site.offline import member_for
from drdv_fl.site.settings import Site
from drdv_fl.tables.arrays import task_of

BATCH_ROWS = 32
MAX_ROWS = 20_000
MAX_VALUES = 2**22
MAX_SECONDS = 1  # for one reading
COUNTS = (Flag.TOO_FEW_ROWS, Flag.TOO_FEW_CASES, Flag.TOO_FEW_EVENTS)  # which a part of the rows cannot judge


def try_site(site: Site, period: str, method: Method, holdings: Holdings) -> list[str]:
    """Apply every rule of the site, on as many rows as take a moment, and say what was found.

    Raises
    ------
    InputError
        If the site would send no summary, with the status that it would get and what to change.
    """
    try:
        return _try_rules(site, period, method, holdings)
    except PartyError as error:
        raise InputError(f"This site would not be valued. Its status would be {error.flag}: {error}") from error


def _try_rules(site: Site, period: str, method: Method, holdings: Holdings) -> list[str]:
    member, occasion = member_for(site, period)
    assert member.logbook
    member.consent(occasion)
    if site.decline:
        raise PartyError(Flag.DECLINED, "The site's settings say to decline. Remove decline, or hand over a file.")
    member.logbook.prepare()
    question = Question(occasion, method, method.relayed or method.reply)
    passed = [f"The key of {member.key.name!r} is on the roster {occasion.consortium}, and it has the policy."]
    if member.recall(question):
        return [*passed, "The summary that it already gave for this period would go out again."]

    try:
        data = holdings.load()
    except InputError:
        raise
    except Exception as error:  # a user's loader can raise anything
        raise PartyError(Flag.FAILED, f"Its loader raised {type(error).__name__}: {error}") from error
    recipe = replace(holdings.recipe, features=MIN_FEATURES, task=task_of(data, holdings.recipe.task))
    batches = _affordable_batches(training_rows(data), recipe.keys)
    if batches is None:
        member.content(question, Holdings(recipe, lambda: data), remember=False)
        return [*passed, "The model runs on all its rows, and they pass every guard."]

    member.logbook = None  # a part of the rows cannot be compared with an earlier summary
    first = _FirstRows(training_rows(data), recipe.keys, batches)
    try:
        member.content(question, Holdings(replace(recipe, patient=None), lambda: first), remember=False)
    except PartyError as error:
        if error.flag not in COUNTS:
            raise
    return [
        *passed,
        f"The model runs on its first {batches:,} batches. The guards on counts of patients need all the rows, which "
        "'drdv-fl summarise --preview' reads.",
    ]


def _affordable_batches(data: Any, keys: BatchKeys) -> int | None:
    """How many batches take a moment, or None if all do."""
    deadline = time.monotonic() + MAX_SECONDS
    rows = values = 0
    for count, batch in enumerate(read_batches(data, keys, BATCH_ROWS), start=1):
        rows += len(batch.rows)
        values += sum(tensor.numel() for tensor in batch.rows.tensors)
        if rows > MAX_ROWS or values > MAX_VALUES or time.monotonic() > deadline:
            return count
    return None


@dataclass(frozen=True)
class _FirstRows:
    """They are read afresh each time, so that random augmentation shows."""

    data: Any
    keys: BatchKeys
    batches: int

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        for rows, labels, ids in islice(read_batches(self.data, self.keys, BATCH_ROWS), self.batches):
            x = dict(zip(rows.keys, rows.tensors, strict=True)) if rows.keys else rows.tensors
            yield (x, labels) if ids is None else (x, labels, ids.view("i8"))
