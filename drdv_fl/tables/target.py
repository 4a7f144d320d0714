"""What a table's target column is: classes or a number."""

from collections.abc import Sequence

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_OUTPUTS, Task
from drdv_fl.tables.cells import Column, category
from drdv_fl.tables.schema import Target

MAX_OBVIOUS_CLASSES = 10


def choose_target(column: Column, task: Task | None, positive: Sequence[str]) -> tuple[Target, str]:
    """The target, and a note on it. `column` must have no missing value."""
    name, count = column.name, len(column.values)
    if positive:
        if task == "regression":
            raise InputError("--positive makes two classes, so it cannot go with --task regression.")
        names, chosen = column.names(), tuple(dict.fromkeys(map(category, positive)))
        if unknown := [value for value in chosen if value not in names]:
            raise InputError(f"--positive names {unknown[0]!r}, but {name!r} holds {_sample(column)}.")
        if len(chosen) == count:
            raise InputError(f"--positive names every value of {name!r}, which leaves one class.")
        target = Target(name=name, classes=tuple(names) if count <= MAX_OUTPUTS else (), positive=chosen)
        return target, f"Target {name!r}: whether it is one of {list(positive)}."
    if count < 2:
        raise InputError(f"The target {name!r} has only one value, so there is nothing to learn.")
    if task is None and column.is_whole and count > MAX_OBVIOUS_CLASSES:
        raise InputError(
            f"The target {name!r} holds {count:,} different integers, which may be amounts or class codes. "
            "Pass --task regression or --task classification, or --positive VALUE,... for two classes."
        )
    if task == "regression" or (task is None and column.is_numeric and not column.is_whole and count > 2):
        if not column.is_numeric:
            raise InputError(f"--task regression needs numbers, but {name!r} holds text, {_sample(column)}.")
        return Target(name=name), f"Target {name!r}: a number (regression)."
    if count > MAX_OUTPUTS:
        raise InputError(f"The target {name!r} has {count:,} classes, and the limit is {MAX_OUTPUTS}.")
    return Target(name=name, classes=tuple(column.names())), f"Target {name!r}: {count} classes, {_sample(column)}."


def _sample(column: Column) -> str:
    shown = [f"{value:g}" if column.is_numeric else f"{value!r:.30}" for value in column.values[:MAX_OBVIOUS_CLASSES]]
    return ", ".join(shown) + (" and more" if len(column.values) > len(shown) else "")
