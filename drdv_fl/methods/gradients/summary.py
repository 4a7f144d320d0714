"""What the server learns about one party."""

import mmap
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor

from drdv_fl.definitions.limits import MAX_FEATURES, MAX_OUTPUTS, MIN_FEATURES, Kind
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.replies.content import TALLY_BYTES, Source, classes_fit, describe_rows, join_arrays, split_arrays
from drdv_fl.storage.documents import ClassName, Hex32, Record


class SummaryLayout(Record):
    features: int = Field(ge=MIN_FEATURES, le=MAX_FEATURES)
    outputs: int = Field(ge=1, le=MAX_OUTPUTS)
    classes: tuple[ClassName, ...] | None
    recipe: Hex32
    source: Source | None = None  # this and the next are from version 3
    outcome: Kind | None = None


def triangle(width: int) -> int:
    """How many packed numbers hold a matrix's first `width` rows and columns."""
    return width * (width + 1) // 2


@dataclass(frozen=True)
class Summary:
    """The Gram matrix of [Phi Q | 1 | Y] over a party's rows, each weighted by the part of a patient that it is.

    Attributes
    ----------
    packed : float64 tensor of shape (width * (width + 1) / 2,)
        The matrix's lower triangle, row by row. It may lie in the bytes of a reply, so it is never written to.
    features, outputs : int
        The numbers of columns of Phi and of Y.
    classes : tuple of str or None
        The class of each column of Y; None for regression.
    recipe : str
        A keyed hash of the model and the settings. Only summaries with equal recipes can be compared.
    tally : int32 array of shape (TALLY_CELLS,)
        A keyed count sketch of the input rows, which shows how many two parties share.
    source : Source or None
    outcome : "survival", "positions" or None
        What Y holds, if neither classes nor plain numbers.
    """

    NAME: ClassVar[str] = "summary"
    VERSIONS: ClassVar[tuple[int, ...]] = (2, 3)
    LAYOUT: ClassVar[type[Record]] = SummaryLayout
    MAX_BYTES: ClassVar[int] = TALLY_BYTES + 8 * triangle(MAX_FEATURES + 1 + MAX_OUTPUTS)

    packed: Tensor
    features: int
    outputs: int
    classes: tuple[str, ...] | None
    recipe: str
    tally: NDArray[np.int32]
    source: Source | None = None
    outcome: Kind | None = None

    @property
    def width(self) -> int:
        return self.features + 1 + self.outputs

    def gram(self) -> Tensor:
        """The whole matrix, (width, width)."""
        return unpack(self.packed, self.packed.new_empty(self.width, self.width))

    def border(self) -> Tensor:
        """The matrix's last columns, those of the constant and the labels, (width, 1 + outputs)."""
        index = torch.arange(self.width, device=self.packed.device)
        return self.packed[_position(index[:, None], index[self.features :])]

    def to_wire(self) -> tuple[SummaryLayout, bytes]:
        return SummaryLayout.model_validate(self, from_attributes=True), join_arrays(self.tally, self.packed.numpy())

    @classmethod
    def from_wire(cls, layout: SummaryLayout, arrays: memoryview) -> Self | None:
        parts = split_arrays(arrays, triangle(layout.features + 1 + layout.outputs))
        if parts is None or not classes_fit(layout.classes, layout.outputs, layout.outcome):
            return None
        tally, packed = parts
        with warnings.catch_warnings(action="ignore"):  # that the bytes are read-only
            return cls(torch.from_numpy(packed), tally=tally, **dict(layout))

    def describe(self) -> list[str]:
        corner = self.border()[self.features :]
        patients = int(corner[0, 0])
        means = corner[0, 1:] / patients
        return [
            f"Keyed hash of the model: {self.recipe}",
            *describe_rows(patients, self.source, self, means.tolist(), label_spread(corner).tolist()),
            f"Sums of products of {self.features:,} blinded features and the labels: {len(self.packed):,} numbers",
        ]


def label_spread(corner: Tensor) -> Tensor:
    """From the Gram matrix of [1 | Y] to each label's standard deviation; zero where that is mere rounding."""
    mean_square = corner.diagonal()[1:] / corner[0, 0]
    variance = mean_square - (corner[0, 1:] / corner[0, 0]).square()
    return torch.where(variance > RULE.rounding * mean_square, variance, 0).sqrt()


def pack(gram: Tensor) -> Tensor:
    """The lower triangle of `gram`, row by row, in the host's memory.

    It gets pages of its own. On the heap it would take the place of a whole matrix, and waste the rest: the peak
    memory of making 120 summaries in one process, as benchmarks/scoring.py does, is 0.99 GB this way and 1.15 GB that.
    """
    packed = np.frombuffer(mmap.mmap(-1, 8 * triangle(len(gram)), access=mmap.ACCESS_COPY), dtype=np.float64)
    packed[:] = gram.cpu().numpy()[np.tri(len(gram), dtype=bool)]
    return torch.from_numpy(packed)


def pack_lower(matrix: Tensor) -> Tensor:
    """The lower triangle in the order of a summary, on the matrix's own device."""
    rows, columns = torch.tril_indices(*matrix.shape, device=matrix.device)
    return matrix[rows, columns]


def unpack(packed: Tensor, out: Tensor) -> Tensor:
    """Fill the square matrix `out` with the first rows and columns of a packed one."""
    torch.index_select(packed.to(out.device), 0, _positions(len(out), out.device), out=out.view(-1))
    return out


@lru_cache(maxsize=4)
def _positions(width: int, device: torch.device) -> Tensor:
    index = torch.arange(width, dtype=torch.int32, device=device)
    return _position(index[:, None], index).flatten()


def _position(row: Tensor, column: Tensor) -> Tensor:
    """Where an entry of the matrix lies in its packed triangle."""
    larger = row.maximum(column)
    return larger * (larger + 1) // 2 + row.minimum(column)
