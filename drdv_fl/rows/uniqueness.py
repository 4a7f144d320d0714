"""How unlike the other rows with its label a row is. A row of low uniqueness has low deviation."""

from typing import Any, NamedTuple

from drdv_fl.numerics.arrays import Device, as_given_type
from drdv_fl.rows.arguments import checked_kernel, grouped


class Uniqueness(NamedTuple):
    """Two measures for each row, as tensors if the kernel was one, and else as NumPy arrays.

    Attributes
    ----------
    scarcity : array of shape (n,)
        One over the number of rows with its label.
    dissimilarity : array of shape (n,)
        The sum of its distances to those rows, in the kernel's feature space.
    """

    scarcity: Any
    dissimilarity: Any


def uniqueness(K: Any, y: Any, *, device: Device = "auto") -> Uniqueness:
    """How rare each row's label is, and how far the row lies from the others with that label.

    Parameters
    ----------
    K : array of shape (n, n)
        The rows' kernel.
    y : array of shape (n,)
        Their labels, as numbers or text.
    device : str or torch.device
        Where to compute. By default, on CUDA if there is a card.
    """
    kernel = checked_kernel(K, device)
    scarcity = kernel.new_empty(len(kernel))
    dissimilarity = kernel.new_empty(len(kernel))
    for rows in grouped(y, len(kernel), "y").values():
        block = kernel[rows[:, None], rows]
        # |phi_i - phi_j|^2 = K_ii + K_jj - 2 K_ij, which rounding can take below 0.
        squared_distances = block.diagonal()[:, None] + block.diagonal() - 2 * block
        scarcity[rows] = 1 / len(rows)
        dissimilarity[rows] = squared_distances.clamp_(min=0).sqrt_().sum(1)
    return Uniqueness(as_given_type(scarcity, K), as_given_type(dissimilarity, K))
