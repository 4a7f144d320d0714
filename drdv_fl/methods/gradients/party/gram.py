"""The running Gram matrix of a party's rows [features | 1 | labels]."""

import torch
from torch import Tensor, nn

from drdv_fl.methods.gradients.party.blinding import blind, rotation
from drdv_fl.numerics.arrays import slices

STRIP_COLUMNS = {"cpu": 96, "cuda": 2048}  # by the type of device


class RunningGram:
    """The weighted sum of z z' over the rows z = [features | 1 | labels] added so far, in float64.

    Its memory does not grow with the rows. It gains label columns when a new class appears, and earlier rows count as 0
    in those.

    Parameters
    ----------
    features : int
        The number of feature columns.
    device : torch.device
        Where the sum is kept. The rows must be there too.
    """

    def __init__(self, features: int, device: torch.device) -> None:
        self._features = features
        self._lower = torch.zeros(0, 0, dtype=torch.float64, device=device)  # only its lower triangle is valid
        # A single batch with fewer rows than features is kept as it is, since that is faster to rotate.
        self._only_batch: Tensor | None = None

    def add(self, features: Tensor, labels: Tensor, weights: Tensor | None = None) -> None:
        """Add a batch: `features`, (rows, features), float64 `labels`, (rows, columns), and `weights`, (rows,)."""
        batch = labels.new_empty(len(labels), self._features + 1 + labels.shape[1])
        batch[:, : self._features] = features
        batch[:, self._features] = 1
        batch[:, self._features + 1 :] = labels
        if weights is not None:
            batch *= weights.sqrt()[:, None]

        if self._only_batch is not None:
            self._accumulate(self._only_batch)
            self._only_batch = None
        if not len(self._lower) and len(batch) < self._features:
            self._only_batch = batch
        else:
            self._accumulate(batch)

    def whole(self) -> Tensor:
        """The symmetric matrix, of side features + 1 + label columns, without blinding."""
        if self._only_batch is not None:
            return self._only_batch.T @ self._only_batch
        return self._lower.tril() + self._lower.tril(-1).T

    def blinded(self, labels: list[int], key: bytes) -> Tensor:
        """The matrix under the rotation of `key`, with only the label columns at the positions `labels`, in that order.

        Its side is features + 1 + len(labels).
        """
        first_label = self._features + 1
        columns = list(range(first_label)) + [first_label + position for position in labels]
        if self._only_batch is None:
            return blind(self.whole()[columns][:, columns], self._features, key)
        rows = self._only_batch[:, columns]
        rows[:, : self._features] = rows[:, : self._features] @ rotation(self._features, key, rows.device)
        return rows.T @ rows

    def _accumulate(self, batch: Tensor) -> None:
        new_columns = batch.shape[1] - len(self._lower)
        if new_columns:
            self._lower = nn.functional.pad(self._lower, (0, new_columns, 0, new_columns))
        # torch has no symmetric product. Strips that start at the diagonal skip nearly half of the work.
        side = len(self._lower)
        for strip in slices(side, STRIP_COLUMNS.get(self._lower.device.type, side)):
            self._lower[strip.start :, strip].addmm_(batch[:, strip.start :].T, batch[:, strip])
