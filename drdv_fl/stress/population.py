"""A simulated consortium as populations of patients, from which each draw samples the parties' rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import MIN_ROWS

Rows = tuple[NDArray[np.float32], NDArray[Any]]

HELD_OUT = 0.25
MAX_HELD_OUT = 500


@dataclass(frozen=True)
class Draw:
    """The rows that each party brings, and others of its patients that no party has."""

    parties: dict[str, Rows]
    held_out: dict[str, Rows]
    classes: int | None


@dataclass(frozen=True)
class Population:
    """The patients that each party could have.

    Attributes
    ----------
    patients : dict of (X, y)
        Float labels are regression. Classes are numbered from 0.
    rows : dict of int
        How many of them a party brings in a draw.
    classes : int or None
    specialist, late_joiner : str or None
        The party that alone holds a class or a region, and the one that is absent at first.
    label_noise : dict of float
        The part of a party's labels that it records wrongly, by shuffling. Its held-out patients keep their true ones.
    """

    patients: dict[str, Rows]
    rows: dict[str, int]
    classes: int | None
    specialist: str | None = None
    late_joiner: str | None = None
    label_noise: dict[str, float] = field(default_factory=dict)

    def draw(self, generator: np.random.Generator) -> Draw:
        parties, held_out = {}, {}
        for name, (X, y) in self.patients.items():
            brought, rest = np.split(generator.permutation(len(y)), [self.rows[name]])
            parties[name], held_out[name] = (X[brought], y[brought]), (X[rest[:MAX_HELD_OUT]], y[rest[:MAX_HELD_OUT]])
        for name, part in self.label_noise.items():
            labels = parties[name][1]
            spoiled = generator.random(len(labels)) < part
            labels[spoiled] = generator.permutation(labels[spoiled])
        return Draw(parties, held_out, self.classes)


def rows_to_bring(patients: int, wanted: int) -> int:
    """As many as `wanted`, leaving a quarter of the patients to hold out unless that is too few to be valued."""
    return min(wanted, patients, max(MIN_ROWS, patients - int(HELD_OUT * patients)))


def pooled(parties: Mapping[str, Rows]) -> Rows:
    return np.concatenate([X for X, _ in parties.values()]), np.concatenate([y for _, y in parties.values()])
