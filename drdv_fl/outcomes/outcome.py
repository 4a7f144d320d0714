"""What the rule needs to know about any kind of outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from torch import Tensor

from drdv_fl.definitions.limits import Kind


@dataclass(frozen=True)
class Labels:
    """Each party's labels in brief.

    Attributes
    ----------
    rows : (parties,)
    means, variances : (parties, columns)
        The variance is exactly 0 in a column that is constant at a party.
    classes : bool
        Whether each column is the indicator of a class.
    outcome
        What the columns are otherwise, unless they are plain numbers.
    """

    rows: Tensor
    means: Tensor
    variances: Tensor
    classes: bool
    outcome: Kind | None = None

    @property
    def varies(self) -> Tensor:
        """Whether a party has more than one label, (parties,)."""
        return self.variances.sum(1) > 0

    @property
    def pooled_means(self) -> Tensor:
        """The means over all the parties' rows, (columns,). For classes, these are their frequencies."""
        return self.rows @ self.means / self.rows.sum()

    @property
    def votes(self) -> Tensor:
        """Rows, capped at the median party's, for where a majority of hospitals must outweigh one of rows."""
        return self.rows.clamp(max=self.rows.quantile(0.5, interpolation="lower"))

    def select(self, parties: Sequence[int]) -> "Labels":
        """The labels of the parties at these positions."""
        chosen = list(parties)
        return replace(self, rows=self.rows[chosen], means=self.means[chosen], variances=self.variances[chosen])


def varying_columns(labels: Labels) -> Tensor:
    """The projector onto the columns that are not constant at each party, (parties, columns, columns)."""
    return (labels.variances > 0).to(labels.variances).diag_embed()


class Outcome(Protocol):
    """Each method takes the parties' `Labels`, and returns a tensor of shape (parties,) unless it says otherwise."""

    # Whether rows are centred on their own party's means, and not on the consortium's. A party with one label then
    # has nothing that could be measured.
    own_means: bool

    def information(self, labels: Labels) -> Tensor:
        """What a party would be paid by if all data were alike."""

    def information_error(self, labels: Labels) -> Tensor:
        """The standard error of the logarithm of `information`, over samples of as many patients."""

    def lacks_cases(self, labels: Labels) -> Tensor:
        """Whether a party shows one label only, though it is too large for that to be chance."""

    def feature_scales(self, labels: Labels) -> Tensor:
        """The factor on a party's features."""

    def label_scales(self, labels: Labels) -> Tensor:
        """The factor on each of a party's label columns, (parties, columns)."""

    def label_directions(self, labels: Labels) -> Tensor:
        """The projector onto the directions in which a party's scaled labels vary, (parties, columns, columns)."""

    def coverage(self, labels: Labels) -> Tensor:
        """How far the other parties have seen labels like a party's, from 0 to 1."""

    def top_ups(self, labels: Labels, expected: Tensor, separation: Tensor) -> Tensor:
        """What is added to a party's rate, so that the kind of patients it happens to have does not cost it its pay.

        Parameters
        ----------
        expected : (parties,)
            The rate that a party's classes would earn in anyone's hands. The common rate is 1.
        separation : (columns,)
            How well the model tells each class from the others, from 0 to 1.
        """
