"""A keyed sketch of per-row gradients, whose inner products estimate the NTK without bias."""

from collections.abc import Mapping
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource
from drdv_fl.features.terms import Convolved, Gradient, Lookup, Outer, taken
from drdv_fl.numerics.arrays import batch_bytes, concatenated, sent
from drdv_fl.numerics.randomness import keyed_words

Hash = tuple[Tensor, Tensor]  # a bucket and a sign for each coordinate

# In units of scattering one number: convolving, for each feature, and one product in a matrix product.
TRANSFORM_COST = 6
PRODUCT_COST = 1 / 25
PIECE_BYTES = 2**24


class Features:
    """From input rows to their sketched gradients, (rows, size)."""

    def __init__(
        self, model: ModelSource | Kernel, seed: int, rows: Inputs, size: int, key: bytes, device: torch.device
    ) -> None:
        if isinstance(model, Kernel):
            model = partial(model.network, rows.tensors[0][0].numel(), size)
        self.gradients = RowGradients(model, seed, rows, device)
        self._sketch, self._device = Sketch(self.gradients.parameters, size, key), device

    def __call__(self, rows: Inputs) -> Tensor:
        return sent(concatenated(self.gradients.map(self._sketch, rows)), self._device)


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
        self._like = next(iter(parameters.values())).detach()
        self._piece = batch_bytes(self._like.device, PIECE_BYTES) // self._like.itemsize

    def __call__(self, rows: int, gradients: Mapping[str, Gradient]) -> Tensor:
        """The features of one chunk of rows, (rows, size)."""
        # What has a negative sign goes to a second half, which saves multiplying by the signs.
        halves, spectrum = self._like.new_zeros(rows, 2 * self.size), None
        for hashes, term in ((self._hashes[name], term) for name, terms in gradients.items() for term in terms):
            if isinstance(term, Lookup):
                halves.scatter_add_(1, hashes.of_rows(term.indices).flatten(1), term.values.flatten(1).to(halves))
                continue
            convolve = isinstance(term, Outer | Convolved) and (cost := hashes.convolving(term.positions)) > 0
            step = max(2, self._piece // (cost if convolve else hashes.length + 1))
            for some in (slice(start, start + step) for start in range(0, rows, step)):
                part = term if step >= rows else taken(term, some)
                if not convolve:
                    values, entries = hashes.with_entries(part.formed())
                    halves[some].scatter_add_(1, entries.expand_as(values), values.to(halves))
                    continue
                outer = part.outer()  # type: ignore[union-attr]
                left, right = self._spectrum(outer.left, hashes.axes[0]), self._spectrum(outer.right, hashes.axes[1])
                spectrum = left.new_zeros(rows, left.shape[2]) if spectrum is None else spectrum
                if outer.positions == 1:
                    spectrum[some].addcmul_(left[:, 0], right[:, 0])
                else:
                    spectrum[some] += left.mul_(right).sum(1)
        features = halves[:, : self.size] - halves[:, self.size :]
        return features if spectrum is None else features.add_(torch.fft.irfft(spectrum, self.size))

    def _spectrum(self, factor: Tensor, hashed: Hash) -> Tensor:
        buckets, signs = hashed
        sketch = self._like.new_zeros(*factor.shape[:2], self.size)
        return cast(
            Tensor, torch.fft.rfft(sketch.scatter_add_(2, buckets.expand_as(factor), (factor * signs).to(sketch)))
        )


class _ParameterHash:
    """The hashes of one parameter, seen as a matrix of its first axis by the rest."""

    def __init__(self, parameter: Tensor, size: int, key: bytes, label: str) -> None:
        self._size, self.length = size, parameter.numel()
        self._entries: dict[tuple[torch.Size, tuple[int, ...]], Tensor] = {}  # by a gradient's shape and layout
        height = len(parameter) if parameter.ndim else 1
        self.axes = [
            _axis_hash(length, size, key, f"{label}/{axis}", parameter)
            for axis, length in enumerate((height, parameter.numel() // max(1, height)))
        ]

    def convolving(self, positions: float) -> int:
        """The numbers that convolving a row's factors handles, or 0 if forming its gradient is quicker."""
        each = TRANSFORM_COST * self._size + sum(len(signs) for _, signs in self.axes)
        quicker = positions * each < self.length * (1 + positions * PRODUCT_COST) and each < self.length
        return int(positions * each) if quicker else 0

    def with_entries(self, formed: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients as they lie in memory, (rows, length), and where each value goes, (length,)."""
        shape, order = formed.shape[1:], (0, *sorted(range(1, formed.ndim), key=formed.stride, reverse=True))
        if (shape, order) not in self._entries:
            self._entries[shape, order] = self.of_rows(slice(None)).view(1, *shape).permute(order).flatten()
        return formed.permute(order).flatten(1), self._entries[shape, order]

    def of_rows(self, rows: Tensor | slice) -> Tensor:
        """For each entry in those rows of the matrix, its bucket, in the second half if its sign is negative."""
        (row_bucket, row_sign), (column_bucket, column_sign) = self.axes
        buckets = (row_bucket[rows][..., None] + column_bucket).remainder_(self._size)
        return buckets.add_(row_sign[rows][..., None] != column_sign, alpha=self._size)


def _axis_hash(length: int, size: int, key: bytes, label: str, like: Tensor) -> Hash:
    # Buckets are dealt from a shuffled deck, so two coordinates share one only when they must.
    words = keyed_words(key, label, -(-length // size) * size)
    buckets = np.argsort(words >> 1, kind="stable")[:length] % size
    signs = 2.0 * (words[:length] & 1) - 1
    return torch.from_numpy(buckets).to(like.device), torch.from_numpy(signs).to(like.detach())
