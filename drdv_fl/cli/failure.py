"""How a command ends on bad input."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from drdv_fl.definitions.errors import InputError


@contextmanager
def clear_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        # A damaged file's own text may be in the message, and must not reach the terminal as control codes.
        typer.echo("".join(c if c.isprintable() or c == "\n" else "?" for c in f"Error: {error}"), err=True)
        raise typer.Exit(1) from None
