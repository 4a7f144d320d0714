"""What a method measures for the rule. A party is its position in `Consortium.names`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
from torch import Tensor

from drdv_fl.definitions.flags import Flag
from drdv_fl.outcomes.outcome import Labels, Outcome
from drdv_fl.rule.games import Estimate

if TYPE_CHECKING:
    from drdv_fl.replies.content import Source


@dataclass(frozen=True)
class Correlations:
    """Between a party's labels and predictions for them, both around its own means. Each is (parties,).

    No party weighs more than the median one in the models behind these.
    """

    shared: Tensor  # under everyone's model, cross-validated
    peers: Tensor  # under the other parties' model
    foreseen: Tensor  # the most that the other parties' model expects to reach on such patients
    precision: Tensor  # 1 / the standard error of either


@dataclass(frozen=True)
class ClassMix:
    """What the classes themselves are worth, whoever holds them."""

    values: Tensor  # of a typical party with the same numbers of each class, (parties,)
    separation: Tensor  # how well the model tells each class from the others, from 0 to 1, (columns,)


@dataclass(frozen=True)
class Contributions:
    """What each of some parties adds when they are valued together. Tensors are (parties,) unless stated.

    Attributes
    ----------
    values, errors
        Its contribution, which is a sum over its patients, and the standard error of that. The error is 0 where
        nothing could be measured.
    unexplained
        The part of its labels' variance that the model does not explain.
    classes
        None where rows are centred on their own party's means, since its mix of labels then earns nothing.
    helps : callable
        From the positions of some judges to what each party does for each of them, (parties, judges).
    play : callable
        From a budget of coalitions and a generator to the values of whole parties in the DRGE game.
    next_gains, last_gains
        The expected fall in DRGE if it alone brought `NEXT_PATIENTS` more, and when it joins all the others. They are
        None if the method cannot say.
    """

    values: Tensor
    errors: Tensor
    unexplained: Tensor
    classes: ClassMix | None
    helps: Callable[[Tensor], Tensor]
    play: Callable[[int, np.random.Generator], Estimate]
    next_gains: Tensor | None = None
    last_gains: Tensor | None = None


class Measurer(Protocol):
    """Measures any group of parties as if the others were absent."""

    def correlations(self, parties: Sequence[int], outcome: Outcome) -> Correlations: ...

    def contributions(self, parties: Sequence[int], outcome: Outcome) -> Contributions: ...


@dataclass(frozen=True)
class Consortium:
    """The parties whose replies are possible and fit together. Tensors are (parties,) unless stated.

    Attributes
    ----------
    names
        In an order that their replies set, so that no result depends on names or on arrival.
    labels
        With each party's patients divided by its `repeats`.
    patients, repeats
        The patients in its reply, and how many times they seem to occur in it. That is 1 unless it is beyond chance.
    sources
        The rows in which it counted them.
    shared : (parties, parties)
        The rows that two parties both hold, and 0 unless that is beyond chance.
    outlying
        The parties that are too unlike the others to be measured with them.
    deviation, ridge
        The method's plain score, which is only reported, and the ridge behind it.
    """

    names: list[str]
    labels: Labels
    patients: Tensor
    sources: Sequence["Source"]
    repeats: Tensor
    shared: Tensor
    outlying: Mapping[int, Flag]
    deviation: Mapping[int, float]
    ridge: float
    measurer: Measurer
