"""Networks that stand in for models of other libraries. Each ends in a linear layer, whose gradient is its input."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import Task
from drdv_fl.numerics.randomness import keyed_words

PROBE_BITS = 32


class LinearModel(nn.Module):
    """For one of scikit-learn's linear models. Neither its weights nor its settings change its gradient features."""

    def __init__(self, estimator: Any) -> None:
        from sklearn.base import is_classifier  # the caller has imported it already

        super().__init__()
        self.drdv_task: Task = "classification" if is_classifier(estimator) else "regression"
        self.head = nn.LazyLinear(1, bias=False)

    def forward(self, x: Tensor) -> Any:
        return self.head(x.reshape(len(x), -1).float())


class FeatureMap:
    """A model of any framework, given as a function from a batch of inputs to a feature vector for each row.

    Parameters
    ----------
    function : callable
        It gets NumPy arrays, one for each input, and returns something that `numpy.asarray` takes, with the rows on its
        first axis. It must be the same at every party, and must not change during training. A frozen encoder, or a
        network's last hidden layer under a fixed seed, will do.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise InputError(f"FeatureMap takes a function of a batch, got a {type(function).__name__}.")
        self._function = function

    def __call__(self) -> nn.Module:
        # A copy of the network then shares the function, and does not copy the other framework's model behind it.
        return _Mapped(lambda *args, **kwargs: self._function(*args, **kwargs))


class _Mapped(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self._function = function
        self.drdv_recipe = ""  # a summary's recipe hash covers this
        self.head = nn.LazyLinear(1, bias=False)

    def forward(self, *args: Tensor, **kwargs: Tensor) -> Any:
        given = [*args, *kwargs.values()]

        def vectors(arrays: list[Any]) -> Any:
            named = dict(zip(kwargs, arrays[len(args) :], strict=True))
            found = np.array(self._function(*arrays[: len(args)], **named), dtype=np.float32)
            return found.reshape(len(arrays[0]), -1)

        arrays = [tensor.numpy(force=True) for tensor in given]
        self.drdv_recipe = self.drdv_recipe or _signature(vectors([_made_up(array) for array in arrays]))
        return self.head(torch.from_numpy(vectors(arrays)).to(given[0].device))


def _made_up(like: Any) -> Any:
    """Two rows of zeros and ones, which pass for numbers, tokens and masks alike."""
    return (keyed_words(b"probe", "rows", 2 * like[0].size) & 1).astype(like.dtype).reshape(2, *like.shape[1:])


def _signature(vectors: Any) -> str:
    """The signs of some projections, which tell two functions apart and which rounding does not change."""
    directions = keyed_words(b"probe", "directions", vectors.size * PROBE_BITS).reshape(PROBE_BITS, -1) / 2.0**64 - 0.5
    return np.packbits(directions @ vectors.ravel() > 0).tobytes().hex()
