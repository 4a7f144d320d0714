"""How a command ends on bad input."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from drdv_fl.definitions.errors import InputError


@contextmanager
def clear_errors() -> Iterator[None]:
    """Turn an InputError or an OSError into a message on standard error and exit status 1, with no traceback."""
    try:
        yield
    except (InputError, OSError) as error:
        # A damaged file's own text may be in the message, and must not reach the terminal as control codes.
        message = "".join(char if char.isprintable() or char == "\n" else "?" for char in str(error))
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(1) from None
