"""The running Gram matrix of a party's rows [features | 1 | labels]."""

import torch
from torch import Tensor, nn

from drdv_fl.methods.gradients.party.blinding import blind, rotation

STRIP_COLUMNS = {"cpu": 96, "cuda": 2048}


class RunningGram:
    """Its label columns grow in number when a new class appears."""

    def __init__(self, features: int, device: torch.device) -> None:
        self._features, self._lower = features, torch.zeros(0, 0, dtype=torch.float64, device=device)
        self._first: Tensor | None = None  # the first rows, for as long as they are the only ones

    def add(self, features: Tensor, labels: Tensor) -> None:
        block = labels.new_empty(len(labels), self._features + 1 + labels.shape[1])
        block[:, : self._features], block[:, self._features], block[:, self._features + 1 :] = features, 1, labels
        if self._first is None and not len(self._lower) and len(block) < self._features:
            self._first = block
            return
        for rows in [block] if self._first is None else [self._first, block]:
            self._lower = _accumulated(self._lower, rows)
        self._first = None

    def whole(self) -> Tensor:
        return _symmetric(self._lower) if self._first is None else self._first.T @ self._first

    def blinded(self, labels: list[int], key: bytes) -> Tensor:
        """The whole matrix, with those label columns, under the rotation of `key`."""
        order = [*range(self._features + 1), *(self._features + 1 + position for position in labels)]
        if self._first is None:
            return blind(self.whole()[order][:, order], self._features, key)
        # Few rows are quicker to rotate than their Gram matrix.
        rows = self._first[:, order]
        rows[:, : self._features] = rows[:, : self._features] @ rotation(self._features, key, rows.device)
        return rows.T @ rows


def _accumulated(lower: Tensor, block: Tensor) -> Tensor:
    if new := block.shape[1] - len(lower):
        lower = nn.functional.pad(lower, (0, new, 0, new))
    # torch has no symmetric product. Strips that start at the diagonal skip nearly half of the work.
    for start in range(0, len(lower), step := STRIP_COLUMNS.get(lower.device.type, len(lower))):
        end = start + step
        lower[start:, start:end].addmm_(block[:, start:].T, block[:, start:end])
    return lower


def _symmetric(lower: Tensor) -> Tensor:
    return lower.tril() + lower.tril(-1).T
