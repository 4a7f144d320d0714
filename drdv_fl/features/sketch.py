"""A keyed sketch of per-row gradients, whose inner products estimate the NTK without bias."""

from collections.abc import Mapping
from functools import partial
from typing import cast

import torch
from torch import Tensor

from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.hashing import AxisHash, ParameterHash
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource
from drdv_fl.features.terms import Convolved, Gradient, Lookup, Outer, Term
from drdv_fl.numerics.arrays import batch_bytes, concatenated, slices, to_device

# Costs are in units of scattering one number into its bucket.
TRANSFORM_COST = 6  # of the Fourier transforms at one position, for each feature
PRODUCT_COST = 1 / 25  # of one multiplication in a matrix product
PIECE_BYTES = 2**24  # a CPU sketches a term in pieces of this size


class Features:
    """A function from input rows to their sketched gradients.

    Parameters
    ----------
    model : torch.nn.Module, callable or Kernel
        An instance keeps its weights. A factory, or a kernel's random network, is drawn under `seed`.
    rows : Inputs
        At least one example row, on which the model is tried.
    size : int
        The number of features.
    key : bytes
        The key of the sketch. Features can be compared only under the same model, seed, size and key.
    device : torch.device
        Where the features are returned.
    """

    def __init__(
        self, model: ModelSource | Kernel, seed: int, rows: Inputs, size: int, key: bytes, device: torch.device
    ) -> None:
        if isinstance(model, Kernel):
            columns = rows.tensors[0][0].numel()
            model = partial(model.network, columns, size)
        self.gradients = RowGradients(model, seed, rows, device)
        self._sketch = Sketch(self.gradients.parameters, size, key)
        self._device = device

    def __call__(self, rows: Inputs) -> Tensor:
        """The features of `rows`, (rows, size), in the model's precision."""
        chunks = self.gradients.map(self._sketch, rows)
        return to_device(concatenated(chunks), self._device)


class Sketch:
    """A CountSketch of the gradients of all `parameters` into `size` features, with hashes drawn from `key`.

    Each entry is added to one bucket with a random sign. Products of different entries then cancel on average, so inner
    products are unbiased (Charikar, Chen and Farach-Colton, ICALP 2002).

    Entry (i, j) of a parameter has the bucket h(i) + h'(j) and the sign s(i) s'(j). That makes the sketch of an outer
    product the circular convolution of its factors' sketches (TensorSketch; Pham and Pagh, KDD 2013). A factored
    gradient and a dense one so give the same features, and parties need not take the same route.
    """

    def __init__(self, parameters: Mapping[str, Tensor], size: int, key: bytes) -> None:
        self.size = size
        self._hashes = {
            name: ParameterHash(parameter, size, key, str(position))
            for position, (name, parameter) in enumerate(parameters.items())
        }
        self._like = next(iter(parameters.values())).detach()  # gives new tensors their type and device
        self._piece_values = batch_bytes(self._like.device, PIECE_BYTES) // self._like.itemsize

    def __call__(self, rows: int, gradients: Mapping[str, Gradient]) -> Tensor:
        """The features, (rows, size), from each parameter's gradients on that many rows."""
        by_slot = self._like.new_zeros(rows, 2 * self.size)
        spectrum = None  # the Fourier transform is linear, so all factored terms share one inverse transform
        for name, terms in gradients.items():
            hashes = self._hashes[name]
            for term in terms:
                if isinstance(term, Lookup):
                    slots = hashes.slots(term.indices)
                    by_slot.scatter_add_(1, slots.flatten(1), term.values.flatten(1).to(by_slot))
                elif isinstance(term, Outer | Convolved) and self._factors_are_faster(term, hashes):
                    spectrum = self._add_factored(spectrum, term, hashes)
                else:
                    self._add_dense(by_slot, term, hashes)
        features = by_slot[:, : self.size] - by_slot[:, self.size :]
        if spectrum is not None:
            features.add_(torch.fft.irfft(spectrum, self.size))
        return features

    def _position_cost(self, hashes: ParameterHash) -> int:
        """The cost of sketching and transforming both factors of one outer product."""
        return TRANSFORM_COST * self.size + sum(len(axis.signs) for axis in hashes.axes)

    def _factors_are_faster(self, term: Outer | Convolved, hashes: ParameterHash) -> bool:
        """Whether convolving the factors' sketches costs less than multiplying them out and sketching the result."""
        position_cost = self._position_cost(hashes)
        dense_cost = hashes.entries * (1 + term.positions * PRODUCT_COST)
        return 0 < term.positions * position_cost < dense_cost and position_cost < hashes.entries

    def _add_dense(self, by_slot: Tensor, term: Term, hashes: ParameterHash) -> None:
        """Multiply `term` out, and add each entry to its slot in `by_slot`, (rows, 2 * size)."""
        rows = len(by_slot)
        piece_rows = max(2, self._piece_values // (hashes.entries + 1))
        for piece in slices(rows, piece_rows):
            part = term if piece_rows >= rows else term[piece]
            values, slots = hashes.flatten_with_slots(part.dense())
            by_slot[piece].scatter_add_(1, slots.expand_as(values), values.to(by_slot))

    def _add_factored(self, spectrum: Tensor | None, term: Outer | Convolved, hashes: ParameterHash) -> Tensor | None:
        """Add the Fourier transform of the sketch of `term` to `spectrum`, (rows, size // 2 + 1), which None starts.

        By the convolution theorem, that is the product of the transforms of the factors' sketches.
        """
        rows = len(term.left)
        piece_rows = max(2, self._piece_values // int(term.positions * self._position_cost(hashes)))
        for piece in slices(rows, piece_rows):
            part = term if piece_rows >= rows else term[piece]
            outer = part.outer()
            left = self._transform(outer.left, hashes.axes[0])
            right = self._transform(outer.right, hashes.axes[1])
            if spectrum is None:
                spectrum = left.new_zeros(rows, left.shape[2])
            if outer.positions == 1:
                spectrum[piece].addcmul_(left[:, 0], right[:, 0])
            else:
                spectrum[piece] += left.mul_(right).sum(1)
        return spectrum

    def _transform(self, factor: Tensor, axis: AxisHash) -> Tensor:
        """The transform of the sketch of `factor`: from (rows, positions, length) to (..., size // 2 + 1)."""
        sketch = self._like.new_zeros(*factor.shape[:2], self.size)
        signed = (factor * axis.signs).to(sketch)
        sketch.scatter_add_(2, axis.buckets.expand_as(factor), signed)
        return cast(Tensor, torch.fft.rfft(sketch))
