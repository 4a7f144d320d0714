"""A keyed sketch of per-row gradients, whose inner products estimate the NTK without bias."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from drdv_fl.features.factored import Gradient, Outer, flat
from drdv_fl.randomness import keyed_words

Hash = tuple[Tensor, Tensor]  # a bucket and a sign for each coordinate


class Sketch:
    """A CountSketch of all trainable parameters into `size` features.

    Entry (i, j) of a parameter goes to bucket h(i) + h'(j) with sign s(i) s'(j). That makes the sketch of an
    outer product the circular convolution of its factors' sketches (a TensorSketch), so a factored gradient and
    a formed one give the same features, and parties need not take the same route.
    """

    def __init__(self, parameters: Mapping[str, Tensor], size: int, key: bytes) -> None:
        self.size = size
        self._hashes = {
            name: _ParameterHash(parameter, size, key, str(position))
            for position, (name, parameter) in enumerate(parameters.items())
        }
        self._like = next(iter(parameters.values()))

    def __call__(self, gradients: Mapping[str, Gradient]) -> Tensor:
        """The features of one chunk of rows, (rows, size)."""
        first = next(iter(gradients.values()))
        features = self._like.new_zeros(len(first[0] if isinstance(first, Outer) else first), self.size)
        spectrum = None
        for name, gradient in gradients.items():
            hashes = self._hashes[name]
            # A gradient little larger than the sketch is quicker to form than to convolve.
            if isinstance(gradient, Outer) and hashes.length > 2 * self.size:
                left, right = (
                    torch.fft.rfft(_scatter(torch.zeros_like(features), factor, axis))
                    for factor, axis in zip(gradient, hashes.axes, strict=True)
                )
                spectrum = left.mul_(right) if spectrum is None else spectrum.addcmul_(left, right)
            else:
                _scatter(features, flat(gradient), hashes.entries)
        return features if spectrum is None else features.add_(torch.fft.irfft(spectrum, self.size))


class _ParameterHash:
    """The hashes of one parameter, seen as a matrix of its first axis by the rest."""

    def __init__(self, parameter: Tensor, size: int, key: bytes, label: str) -> None:
        self._size, self.length = size, parameter.numel()
        height = len(parameter) if parameter.ndim else 1
        self.axes = [
            _axis_hash(length, size, key, f"{label}/{axis}", parameter)
            for axis, length in enumerate((height, parameter.numel() // max(1, height)))
        ]

    @cached_property
    def entries(self) -> Hash:
        (row_bucket, row_sign), (column_bucket, column_sign) = self.axes
        buckets = (row_bucket[:, None] + column_bucket) % self._size
        return buckets.flatten(), torch.outer(row_sign, column_sign).flatten()


def _axis_hash(length: int, size: int, key: bytes, label: str, like: Tensor) -> Hash:
    # Buckets are dealt from a shuffled deck, so two coordinates share one only when they must.
    words = keyed_words(key, label, -(-length // size) * size)
    buckets = np.argsort(words >> 1, kind="stable")[:length] % size
    signs = 2.0 * (words[:length] & 1) - 1
    return torch.from_numpy(buckets).to(like.device), torch.from_numpy(signs).to(like)


def _scatter(features: Tensor, values: Tensor, hashed: Hash) -> Tensor:
    buckets, signs = hashed
    return features.scatter_add_(1, buckets.expand_as(values), (values * signs).to(features.dtype))
