"""What the server learns about one party."""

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
    packed : float64 array of shape (width * (width + 1) / 2,)
        The matrix's lower triangle, row by row.
    features, outputs : int
        The numbers of columns of Phi and of Y.
    classes : tuple of str or None
        The class of each column of Y; None for regression.
    recipe : str
        A keyed hash of the model and the settings. Only summaries with equal recipes can be compared.
    tally : int32 array of shape (TALLY_CELLS,)
        A keyed count sketch of the input rows, which shows how many two parties share.
    """

    packed: NDArray[np.float64]
    features: int
    outputs: int
    classes: tuple[str, ...] | None
    recipe: str
    tally: NDArray[np.int32]

    @property
    def width(self) -> int:
        return self.features + 1 + self.outputs

    def gram(self, width: int | None = None) -> Tensor:
        """The full symmetric matrix, or its first `width` rows and columns."""
        return torch.from_numpy(self.packed.take(_positions(width or self.width), mode="clip"))


@lru_cache(maxsize=4)
def _positions(width: int) -> NDArray[np.intp]:
    """Where each entry of the matrix lies in its packed triangle."""
    index = np.arange(width)
    row = np.maximum.outer(index, index)
    return np.asarray(row * (row + 1) // 2 + np.minimum.outer(index, index))


def pack(gram: Tensor) -> NDArray[np.float64]:
    return np.asarray(gram.cpu().numpy()[np.tri(len(gram), dtype=bool)])
