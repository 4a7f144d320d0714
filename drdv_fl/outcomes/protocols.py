"""What a site, the server and a simulation need to know about any kind of outcome. The rule's part is in `outcome`."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.limits import Kind, Task
from drdv_fl.outcomes.metrics import Measured


class LabelColumns(Protocol):
    """Turns one party's labels into columns of numbers, batch by batch, and notes what would single out a patient.

    Call `add` on each batch, and then `finish` and `rare`. The `labels` are (rows,) or (rows, labels a row).
    """

    @property
    def has_classes(self) -> bool:
        """Whether rows with equal `keys` form a class, which is withheld if it has only a few patients."""

    @property
    def needs_all(self) -> bool:
        """Whether a row's columns depend on the other rows' labels, so that `settle` must come before any `add`."""

    @property
    def outcome(self) -> Kind | None:
        """What a reply must say of its columns, if they are neither classes nor plain numbers."""

    def settle(self, labels: NDArray[Any], weights: NDArray[np.float64]) -> None:
        """Take all of the party's labels at once, with the part of a patient that each row is."""

    def keys(self, labels: NDArray[Any]) -> NDArray[np.uint64]:
        """Check the labels, and give a hash of each row's, (rows,)."""

    def add(self, labels: NDArray[Any], weights: NDArray[np.float64]) -> Tensor:
        """The labels as float64 (rows, columns so far). Each row is the part `weights`, (rows,), of a patient."""

    def finish(self) -> tuple[tuple[str, ...] | None, list[int]]:
        """The class names, or None if there are no classes, and the order in which the columns are sent."""

    def rare(self) -> dict[int, float]:
        """By position, the usual value of each column that must be sent as a constant, since few patients differ."""

    def matrix(self, labels: NDArray[Any]) -> Tensor:
        """All of `labels` as float64 (rows, columns), with nothing withheld. It is for the party's own use only."""


class LabelLayout(Protocol):
    """What the header of a reply says about its labels."""

    @property
    def classes(self) -> tuple[str, ...] | None:
        """The class of each label column, or None if there are no classes."""

    @property
    def outputs(self) -> int:
        """The number of label columns."""

    @property
    def outcome(self) -> Kind | None: ...


class ReplyLabels(Protocol):
    """How the server reads and checks the label columns of one reply."""

    @property
    def signature(self) -> Hashable:
        """Equal for replies whose labels can be valued together."""

    @property
    def has_unit(self) -> bool:
        """Whether the labels are in a unit, so that a spread far from the other parties' suggests a mistake."""

    @property
    def observations(self) -> int:
        """How many independent labels a patient has."""

    def positions(self, classes: Sequence[str]) -> list[int]:
        """Where each of the reply's columns lies among those of a consortium that holds these `classes`."""

    def possible_sums(self, gram: Tensor, weighted: Tensor) -> Tensor:
        """Whether such labels Y could give this Gram matrix of [1 | Y], as a bool tensor on its device, ().

        `weighted`, (), says whether some rows count as a part of a patient.
        """

    def possible_moments(self, means: NDArray[np.float64], total_variance: float) -> bool:
        """Whether such labels could have these `means`, (columns,), and this sum of the columns' variances."""

    def variances(self, means: NDArray[np.float64], spread: float) -> NDArray[np.float64]:
        """Each column's variance, (columns,), from its mean and the root of the sum of all the variances."""


class Training(Protocol):
    """How a network is trained on one consortium's labels, and how its output is read."""

    def targets(self, y: NDArray[Any], sites: NDArray[np.intp] | None = None) -> Tensor:
        """The labels `y` as the loss takes them, in float32 (rows, ...). Pooled rows have `sites`, (rows,)."""

    def loss(self, output: Tensor, targets: Tensor) -> Tensor:
        """The mean training loss of the network's `output` for a batch, ()."""

    def predictions(self, output: Tensor) -> Tensor:
        """The network's `output` on the scale of the targets. Both are (rows, outputs)."""

    def errors(self, predictions: Tensor, targets: Tensor) -> Tensor:
        """Each row's loss on held-out patients, (rows,). It is the squared error wherever there is one."""

    def estimates(self, predictions: Tensor) -> NDArray[Any]:
        """The `predictions` as `SimulatedLabels.measure` takes them, (rows, outputs)."""

    def labels(self, predictions: Tensor) -> NDArray[Any]:
        """The label that each row of `predictions` stands for, (rows,)."""


class SimulatedLabels(Protocol):
    """What `simulate` and `stress` do with labels `y`, (rows, ...), when one process has every party's."""

    @property
    def task(self) -> Task:
        """The task that each simulated party declares."""

    @property
    def outputs(self) -> int:
        """The number of outputs that a network needs."""

    @property
    def has_unit(self) -> bool:
        """Whether a multiple of a label is a label too."""

    @property
    def metric(self) -> str:
        """The name of what `measure` gives."""

    def measure(self, estimates: NDArray[Any], y: NDArray[Any]) -> Measured | None:
        """How well `estimates`, (rows, outputs), predict `y`, or None if there are too few patients to say.

        They are the classes' probabilities, a number in the unit of the labels, or a risk.
        """

    def plain(self, y: NDArray[Any]) -> NDArray[Any]:
        """One class or number for each row, (rows,), by which a forest is fitted and the labels are put in order."""

    def training(self, y: NDArray[Any]) -> Training:
        """The training of a consortium whose pooled labels are `y`."""

    def flipped(self, y: NDArray[Any]) -> NDArray[Any]:
        """Labels of the same kind that teach a model the wrong thing, (rows,)."""

    def strata(self, y: NDArray[Any]) -> NDArray[Any]:
        """A number for each row's group of similar labels, (rows,). A split by label deals the groups out unevenly."""

    def speciality(self, y: NDArray[Any]) -> NDArray[np.bool] | None:
        """The rows whose labels a specialist alone would hold, (rows,), or None if the others need every label."""

    def withheld_rows(self, y: NDArray[Any], weights: NDArray[np.float64]) -> int:
        """How many rows a party would withhold for privacy, if each is the part `weights` of a patient."""
