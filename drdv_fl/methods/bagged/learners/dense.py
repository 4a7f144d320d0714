"""Linear models and small networks as plain arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.errors import InputError
from drdv_fl.methods.bagged.learners.bag import last_step

Activation = Literal["identity", "relu", "tanh", "logistic"]
Link = Literal["identity", "softmax", "vote"]

MAX_LAYERS = 8
MAX_UNITS = 2**17  # of one layer, over all the learners
CHUNK_VALUES = 2**22
NEVER = -1e30  # the score of a class that a learner has not seen
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "relu": torch.relu,
    "tanh": torch.tanh,
    "logistic": torch.sigmoid,
}


@dataclass(frozen=True)
class Dense:
    """Learners of one shape. Each layer is (learners, inputs + 1, outputs), with the bias in its last row."""

    layers: tuple[NDArray[np.float64], ...]
    activation: Activation
    link: Link

    @classmethod
    def of(
        cls, learners: Sequence[Any], columns: Sequence[Any], classes: int | None, inputs: int, scalers: Sequence[Any]
    ) -> "Dense":
        """From scikit-learn's learners on those columns. The `scalers` before them become part of the first layer."""
        found = []
        for learner, taken in zip(learners, columns, strict=True):
            own_scalers, last = last_step(learner)
            layers = _layers(last)
            # The first layer gets a row for every input. A column that was drawn twice adds up.
            first = np.zeros((inputs + 1, layers[0].shape[1]))
            np.add.at(first, np.append(taken, inputs), _unscaled(layers[0], own_scalers))
            layers[0] = _unscaled(first, scalers)
            if classes:
                layers[-1] = _on_all_classes(layers[-1], last.classes_.astype(int), classes)
            found.append(layers)
        link: Link = "identity"
        if classes:
            link = "softmax" if hasattr(last, "predict_proba") else "vote"
        stacked = tuple(np.stack(same_depth) for same_depth in zip(*found, strict=True))
        return cls(stacked, getattr(last, "activation", "identity"), link)

    def __len__(self) -> int:
        return len(self.layers[0])

    def check(self, inputs: int, outputs: int) -> None:
        """Refuse layers that do not fit these widths, or that would take too much memory to run."""
        if not 1 <= len(self.layers) <= MAX_LAYERS or any(x.ndim != 3 or x.dtype != np.float64 for x in self.layers):
            raise InputError(f"it needs 1 to {MAX_LAYERS} layers, each a stack of matrices")
        widths = [inputs, *(layer.shape[2] for layer in self.layers[:-1]), outputs]
        if [x.shape for x in self.layers] != [(len(self), a + 1, b) for a, b in pairwise(widths)] or not len(self):
            raise InputError("its layers do not fit each other, the inputs or the outputs")
        if len(self) * max(widths[1:]) > MAX_UNITS or not all(np.isfinite(layer).all() for layer in self.layers):
            raise InputError(f"a layer has over {MAX_UNITS:,} units in all, or weights that are not finite")

    def predict(self, X: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[np.float32]:
        """The sum of the learners' predictions for `X`, (rows, inputs), with `weights`, (rows, learners).

        A missing input counts as 0.

        Returns
        -------
        (rows, outputs)
        """
        widest = max(layer.shape[2] for layer in self.layers)
        step = 1 + CHUNK_VALUES // (len(self) * widest)
        sums = []
        for start in range(0, len(X), step):
            rows = torch.from_numpy(X[start : start + step].astype(np.float64)).nan_to_num()
            chunk_weights = torch.from_numpy(weights[start : start + step])
            sums.append(torch.einsum("lro,rl->ro", self._forward(rows).float(), chunk_weights))
        return torch.cat(sums).numpy()

    def _forward(self, rows: Tensor) -> Tensor:
        """Each learner's predictions, (learners, rows, outputs)."""
        values = rows
        for depth, layer in enumerate(map(torch.from_numpy, self.layers)):
            if depth:
                values = _ACTIVATIONS[self.activation](values)
            values = values @ layer[:, :-1] + layer[:, -1:]
        if self.link == "softmax":
            return values.softmax(2)
        if self.link == "vote":
            return torch.zeros_like(values).scatter_(2, values.argmax(2, keepdim=True), 1)
        return values


def _layers(learner: Any) -> list[NDArray[np.float64]]:
    """Those of an MLP or of a linear model, each (inputs + 1, outputs)."""
    if hasattr(learner, "coefs_"):
        return [np.vstack(pair).astype(float) for pair in zip(learner.coefs_, learner.intercepts_, strict=True)]
    weights = np.atleast_2d(learner.coef_).T
    return [np.vstack([weights, np.broadcast_to(learner.intercept_, weights.shape[1])]).astype(float)]


def _unscaled(layer: NDArray[np.float64], scalers: Sequence[Any]) -> NDArray[np.float64]:
    """The layer that gives on raw inputs what `layer` gives on standardised ones."""
    for scaler in reversed(scalers):
        weights = layer[:-1] / (scaler.scale_[:, None] if scaler.with_std else 1)
        layer = np.vstack([weights, layer[-1] - (scaler.mean_ @ weights if scaler.with_mean else 0)])
    return layer


def _on_all_classes(layer: NDArray[np.float64], seen: NDArray[np.intp], classes: int) -> NDArray[np.float64]:
    """The last `layer` of a learner whose sample held the classes `seen`, with a column for each of all `classes`."""
    full = np.zeros((len(layer), classes))
    full[-1] = NEVER
    full[:, seen] = 0
    full[:, seen[-layer.shape[1] :]] = layer  # two classes have one score, that of the second
    return full
