"""How unlike the other rows with its label a row is. A row of low uniqueness has low deviation."""

from typing import Any, NamedTuple

import torch

from drdv_fl.numerics.arrays import Device, like
from drdv_fl.rows.arguments import checked_kernel, grouped


class Uniqueness(NamedTuple):
    scarcity: Any  # one over the number of rows with its label, (n,)
    dissimilarity: Any  # the sum of its distances to those rows, in the kernel's space, (n,)


def uniqueness(K: Any, y: Any, *, device: Device = "auto") -> Uniqueness:
    """`K` is the rows' kernel, (n, n), and `y` their labels, (n,)."""
    kernel = checked_kernel(K, device)
    scarcity, dissimilarity = kernel.new_empty(2, len(kernel))
    for rows in grouped(y, len(kernel), "y").values():
        block = kernel[rows[:, None], rows]
        scarcity[rows] = 1 / len(rows)
        dissimilarity[rows] = torch.sqrt((block.diagonal()[:, None] + block.diagonal() - 2 * block).clamp(min=0)).sum(1)
    return Uniqueness(like(scarcity, K), like(dissimilarity, K))
