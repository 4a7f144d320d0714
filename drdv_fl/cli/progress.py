"""What every command shows while it works."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TaskID


def plain_console(notes: Iterable[str] = ()) -> Console:
    """A console that reads no markup in users' text, with `notes` printed on it."""
    console = Console(markup=False, highlight=False, emoji=False)
    for note in notes:
        console.print(note)
    return console


@contextmanager
def only_errors(name: str) -> Iterator[None]:
    """Silence all that is less than an error on the logger of that name, and put its level back afterwards."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


@contextmanager
def stages() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function `show(stage, done, total)` that reports progress on standard error.

    Each new stage prints its name. In a terminal it also gets a bar, which replaces that of the stage before.
    """
    terminal = Console(stderr=True)
    with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as bars:
        tasks: dict[str, TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                for finished in tasks.values():
                    bars.update(finished, visible=False)
                terminal.print(f"{stage}...")
                tasks[stage] = bars.add_task("", total=total)
            bars.update(tasks[stage], completed=done)

        yield show
