"""What a table's target column is: classes or a number."""

from collections.abc import Sequence

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_OUTPUTS, MIN_CLASS_ROWS, Task
from drdv_fl.tables.cells import Column, category
from drdv_fl.tables.encodings import Target

MAX_OBVIOUS_CLASSES = 10  # more different integers than this may be amounts


def choose_target(column: Column, task: Task | None, positive: Sequence[str]) -> tuple[Target, str]:
    """Decide what there is to predict.

    Parameters
    ----------
    column : Column
        The target's column, with no missing value.
    task : "regression", "classification" or None
        With None, it is inferred from the values, unless they are many integers.
    positive : sequence of str
        If given, the values that make up the positive one of two classes.

    Returns
    -------
    target : Target
    note : str
        A sentence that tells the user the decision.
    """
    if positive:
        if task == "regression":
            raise InputError("--positive makes two classes, so it cannot go with --task regression.")
        return _binary_target(column, positive), f"Target {column.name!r}: whether it is one of {list(positive)}."

    name = column.name
    count = len(column.values)
    if count < 2:
        raise InputError(f"The target {name!r} has only one value, so there is nothing to learn.")
    if (task or _infer_task(column)) == "regression":
        if not column.is_numeric:
            raise InputError(f"--task regression needs numbers, but {name!r} holds text, {_first_values(column)}.")
        return Target(name=name), f"Target {name!r}: a number (regression)."
    if count > MAX_OUTPUTS:
        raise InputError(f"The target {name!r} has {count:,} classes, and the limit is {MAX_OUTPUTS}.")
    target = Target(name=name, classes=tuple(column.names()))
    return target, f"Target {name!r}: {count} classes, {_first_values(column)}."


def without_rare_classes(target: Target, column: Column) -> Target:
    """`target` as it may leave the site. Raises InputError if it cannot do without the name of a rare class."""
    rare = [name for name, rows in zip(column.names(), column.counts, strict=True) if rows < MIN_CLASS_ROWS]
    if not rare or not (target.classes or target.positive):
        return target
    if target.positive and not set(target.positive) & set(rare):
        return target.model_copy(update={"classes": ()})
    raise InputError(
        f"The target {column.name!r} has classes of under {MIN_CLASS_ROWS} rows, and a schema that names them would "
        f"disclose those patients: {rare!r:.200}. Merge them into other classes, or name common ones with --positive."
    )


def _binary_target(column: Column, positive: Sequence[str]) -> Target:
    names = column.names()
    chosen = tuple(dict.fromkeys(map(category, positive)))
    for value in chosen:
        if value not in names:
            raise InputError(f"--positive names {value!r}, but {column.name!r} holds {_first_values(column)}.")
    if len(chosen) == len(names):
        raise InputError(f"--positive names every value of {column.name!r}, which leaves one class.")
    classes = tuple(names) if len(names) <= MAX_OUTPUTS else ()
    return Target(name=column.name, classes=classes, positive=chosen)


def _infer_task(column: Column) -> Task:
    count = len(column.values)
    if column.is_whole and count > MAX_OBVIOUS_CLASSES:
        raise InputError(
            f"The target {column.name!r} holds {count:,} different integers, which may be amounts or class codes. "
            "Pass --task regression or --task classification, or --positive VALUE,... for two classes."
        )
    return "regression" if column.is_numeric and not column.is_whole and count > 2 else "classification"


def _first_values(column: Column) -> str:
    """The column's first few distinct values, for a message."""
    shown = [f"{value:g}" if column.is_numeric else f"{value!r:.30}" for value in column.values[:MAX_OBVIOUS_CLASSES]]
    return ", ".join(shown) + (" and more" if len(column.values) > len(shown) else "")
