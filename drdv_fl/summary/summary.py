"""What the server learns about one party."""

from dataclasses import dataclass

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

    def gram(self) -> Tensor:
        """The full symmetric matrix, (width, width)."""
        lower = np.tri(self.width, dtype=bool)
        gram = np.empty(lower.shape)
        gram[lower] = gram.T[lower] = self.packed
        return torch.from_numpy(gram)


def pack(gram: Tensor) -> NDArray[np.float64]:
    return np.asarray(gram.cpu().numpy()[np.tri(len(gram), dtype=bool)])
