"""The result of a check, and how a fault is reported."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from drdv_fl.definitions.errors import InputError, VerificationError


@dataclass(frozen=True)
class Verdict:
    """The result of a check that found no fault, in sentences. It is a verification only if `unchecked` is empty.

    Attributes
    ----------
    checked : list of str
        What was checked and found to be true.
    cautions : list of str
        What the checks cannot show.
    unchecked : list of str
        What could not be checked, and what to bring for it.
    """

    checked: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


@contextmanager
def failing(subject: str) -> Iterator[None]:
    """Turn an InputError, which gives a bare cause, into a VerificationError that names its `subject`."""
    try:
        yield
    except InputError as error:
        raise VerificationError(f"{subject} fails: {error}") from None
