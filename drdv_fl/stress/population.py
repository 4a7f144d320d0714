"""A simulated consortium as populations of patients, from which each draw samples the parties' rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.limits import MIN_ROWS
from drdv_fl.outcomes.kinds import simulated_labels
from drdv_fl.outcomes.protocols import SimulatedLabels

# Inputs of shape (rows, ...), and labels of shape (rows,), or (rows, 2) for times and events.
Rows = tuple[NDArray[np.float32], NDArray[Any]]

HELD_OUT = 0.25  # the part of a party's patients that it never brings
MAX_HELD_OUT = 500  # rows of each party


@dataclass(frozen=True)
class Draw:
    """One sample of a `Population`.

    Attributes
    ----------
    parties : dict of (X, y)
        The rows that each party brings.
    held_out : dict of (X, y)
        Other patients of each party, on whom no model is trained.
    classes : int or None
        How many classes there are. None for regression.
    """

    parties: dict[str, Rows]
    held_out: dict[str, Rows]
    classes: int | None

    @property
    def labels(self) -> SimulatedLabels:
        """What can be done with this kind of labels."""
        return simulated_labels(next(iter(self.parties.values()))[1], self.classes)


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
        How many classes there are. None for regression.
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

    @property
    def labels(self) -> SimulatedLabels:
        """What can be done with this kind of labels."""
        return simulated_labels(next(iter(self.patients.values()))[1], self.classes)

    def draw(self, generator: np.random.Generator) -> Draw:
        """Sample each party's rows without replacement, and hold out some of the rest."""
        parties = {}
        held_out = {}
        for name, (X, y) in self.patients.items():
            brought, rest = np.split(generator.permutation(len(y)), [self.rows[name]])
            rest = rest[:MAX_HELD_OUT]
            parties[name] = X[brought], y[brought]
            held_out[name] = X[rest], y[rest]
        for name, part in self.label_noise.items():
            _, labels = parties[name]
            spoiled = generator.random(len(labels)) < part
            labels[spoiled] = generator.permutation(labels[spoiled])
        return Draw(parties, held_out, self.classes)


def rows_to_bring(patients: int, wanted: int) -> int:
    """As many as `wanted`, leaving a quarter of the patients to hold out unless that is too few to be valued."""
    not_held_out = patients - int(HELD_OUT * patients)
    return min(wanted, patients, max(MIN_ROWS, not_held_out))


def pooled(parties: Mapping[str, Rows]) -> Rows:
    """All the parties' rows as one table, in the parties' order."""
    inputs = [X for X, _ in parties.values()]
    labels = [y for _, y in parties.values()]
    return np.concatenate(inputs), np.concatenate(labels)
