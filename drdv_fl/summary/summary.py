"""What the server learns about one party."""

import mmap
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Summary:
    """The Gram matrix of [Phi Q | 1 | Y] over a party's rows.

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
    """

    packed: Tensor
    features: int
    outputs: int
    classes: tuple[str, ...] | None
    recipe: str
    tally: NDArray[np.int32]

    @property
    def width(self) -> int:
        return self.features + 1 + self.outputs

    def gram(self) -> Tensor:
        return unpack(self.packed, self.packed.new_empty(self.width, self.width))

    def border(self) -> Tensor:
        """The matrix's last columns, those of the constant and the labels, (width, 1 + outputs)."""
        index = torch.arange(self.width, device=self.packed.device)
        return self.packed[_position(index[:, None], index[self.features :])]


def triangle(width: int) -> int:
    """How many packed numbers hold a matrix's first `width` rows and columns."""
    return width * (width + 1) // 2


def pack(gram: Tensor) -> Tensor:
    # In pages of its own. On the heap, each would take the place of a whole matrix, and waste the other half.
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
