"""Kernels for those with no network: exact for rows, and as random features for parties."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import MAX_KERNEL_ROWS, MIN_ROWS
from drdv_fl.numerics.arrays import Device, as_finite, as_given_type

NTK_WIDTH = 1024  # of the network that stands in for an infinitely wide one
CHECKED_ROWS = 256
UNLIKE = 0.01  # the Gaussian kernel of rows that are three length scales apart


class Kernel(ABC):
    """A kernel function. Called with rows, it gives their exact matrix. It can also be passed in place of a model."""

    def __call__(self, X: Any, Z: Any = None, *, device: Device = "auto") -> Any:
        """The kernel between each row of `X` and each row of `Z`.

        Parameters
        ----------
        X : array of shape (n, ...)
            Each row is flattened.
        Z : array of shape (m, ...), or None
            By default, `X`.
        device : str or torch.device
            Where to compute. By default, on CUDA if there is a card.

        Returns
        -------
        array of shape (n, m)
            In float64; a tensor if `X` is one, else a NumPy array.
        """
        left = _matrix(X, "X", device)
        right = left if Z is None else _matrix(Z, "Z", device)
        if left.shape[1] != right.shape[1] or len(left) * len(right) > MAX_KERNEL_ROWS**2:
            raise InputError(
                f"X and Z need the same columns, and a kernel may have {MAX_KERNEL_ROWS**2:,} entries. "
                f"Got {tuple(left.shape)} and {tuple(right.shape)}."
            )
        return as_given_type(self.matrix(left, right), X)

    @abstractmethod
    def matrix(self, X: Tensor, Z: Tensor) -> Tensor:
        """The kernel matrix, (n, m), of float64 rows of shapes (n, columns) and (m, columns)."""

    @abstractmethod
    def layers(self, inputs: int, features: int) -> list[nn.Module]:
        """The layers of a random network on `inputs` columns, whose empirical NTK estimates this kernel."""

    def check(self, rows: Tensor) -> None:  # noqa: B027 (most kernels suit any rows)
        """Raise PartyError if the kernel could learn nothing from a party's first `rows`."""

    def network(self, inputs: int, features: int) -> nn.Module:
        """That network, for a sketch into `features` numbers. Its weights come from torch's global generator."""
        net = nn.Sequential(_AsRows(), *self.layers(inputs, features))
        # A summary's recipe hash covers this text, so parties with different settings are told apart.
        vars(net)["drdv_recipe"] = repr(self)
        return net


@dataclass(frozen=True)
class LinearKernel(Kernel):
    """The linear kernel, k(x, z) = x . z. It is the NTK of a linear layer, whose gradient is its input."""

    def matrix(self, X: Tensor, Z: Tensor) -> Tensor:
        return X @ Z.T

    def layers(self, inputs: int, features: int) -> list[nn.Module]:
        return [nn.Linear(inputs, 1, bias=False)]


@dataclass(frozen=True)
class RBF(Kernel):
    """The Gaussian kernel, k(x, z) = exp(-|x - z|^2 / (2 length_scale^2)).

    Parameters
    ----------
    length_scale : float
        Positive, and in the units of the inputs.
    """

    length_scale: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.length_scale < math.inf:
            raise InputError(f"length_scale must be positive and finite, got {self.length_scale!r}.")
        object.__setattr__(self, "length_scale", float(self.length_scale))

    def matrix(self, X: Tensor, Z: Tensor) -> Tensor:
        # The exponent is x . z - |x|^2 / 2 - |z|^2 / 2. Centring keeps that difference from losing its digits.
        centre = X.mean(0)
        left = (X - centre) / self.length_scale
        right = (Z - centre) / self.length_scale
        exponent = torch.addmm(right.square().sum(1), left, right.T, beta=-0.5)
        exponent.sub_(left.square().sum(1, keepdim=True), alpha=0.5)
        return exponent.clamp_(max=0).exp_()

    def check(self, rows: Tensor) -> None:
        some = rows[:CHECKED_ROWS].reshape(len(rows[:CHECKED_ROWS]), -1).double().cpu()
        if len(some) >= MIN_ROWS and self.matrix(some, some).fill_diagonal_(0).amax(1).quantile(0.9) < UNLIKE:
            raise PartyError(
                Flag.BAD_MODEL,
                f"Under a length_scale of {self.length_scale:g}, hardly any two rows are alike: they usually lie "
                f"{torch.pdist(some).median():.3g} apart. Standardise the columns, and set length_scale near the "
                "distance that they then have.",
            )

    def layers(self, inputs: int, features: int) -> list[nn.Module]:
        # The gradient of the linear layer is its input: a cosine and a sine for each frequency.
        count = features // 2
        frequencies = torch.randn(inputs, count) / self.length_scale
        return [_Waves(frequencies), nn.Linear(2 * count, 1, bias=False)]


@dataclass(frozen=True)
class ReluNTK(Kernel):
    """The NTK of an infinitely wide ReLU network without biases (Jacot, Gabriel and Hongler, NeurIPS 2018).

    Its weights are standard normal. The first layer divides by the root of its number of inputs, and each later one by
    the root of half that number.

    Parameters
    ----------
    depth : int
        The number of hidden layers, from 1 to 32.
    """

    depth: int = 2

    def __post_init__(self) -> None:
        if not (isinstance(self.depth, int) and 1 <= self.depth <= 32):
            raise InputError(f"depth must be a whole number from 1 to 32, got {self.depth!r}.")

    def matrix(self, X: Tensor, Z: Tensor) -> Tensor:
        """The NTK's recursion over the layers, with the arc-cosine kernels of Cho and Saul (NeurIPS 2009).

        For the angle t between two rows' activations in one layer, the next layer has

            cosine  = cosine * (1 - t / pi) + sin(t) / pi
            tangent = tangent * (1 - t / pi) + cosine

        ReLU is homogeneous, so this runs on rows of length 1, and their lengths are multiplied in at the end.
        """
        tangent = nn.functional.normalize(X, eps=1e-300) @ nn.functional.normalize(Z, eps=1e-300).T
        cosine = tangent.clone()
        for _ in range(self.depth):
            cosine.clamp_(-1, 1)
            # The angle's slope is infinite at 0, so rounding would tell a row from itself.
            cosine.masked_fill_(cosine > 1 - 1e-14, 1)
            angle = cosine.acos()
            both_active = 1 - angle / math.pi  # twice the chance that a unit is active on both rows
            cosine.mul_(both_active).add_(angle.sin_(), alpha=1 / math.pi)
            tangent.mul_(both_active).add_(cosine)
        tangent.mul_(X.norm(dim=1, keepdim=True) / X.shape[1])
        return tangent.mul_(Z.norm(dim=1))

    def layers(self, inputs: int, features: int, width: int = NTK_WIDTH) -> list[nn.Module]:
        layers: list[nn.Module] = [_Scaled(inputs, width, gain=1)]
        for outputs in [width] * (self.depth - 1) + [1]:
            layers += [nn.ReLU(), _Scaled(width, outputs, gain=2)]
        return layers


def _matrix(rows: Any, what: str, device: Device) -> Tensor:
    values = as_finite(rows, what, device)
    if not values.ndim or not values.numel():
        raise InputError(f"{what} must hold at least one row, got shape {tuple(values.shape)}.")
    return values.reshape(len(values), -1)


# The names of these three classes are part of a summary's recipe hash. Renaming one would make the summaries of
# different releases disagree.


class _AsRows(nn.Module):
    """Flattens each row, in single precision."""

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), -1).float()


class _Waves(nn.Module):
    """Random Fourier features (Rahimi and Recht, NeurIPS 2007), from (rows, inputs) to (rows, 2 * frequencies).

    Two rows' inner product is the mean of cos(w . (x - z)) over the frequencies w. For normal w, its expectation is the
    Gaussian kernel.
    """

    frequencies: Tensor

    def __init__(self, frequencies: Tensor) -> None:
        super().__init__()
        self.register_buffer("frequencies", frequencies)

    def forward(self, x: Tensor) -> Tensor:
        phases = x @ self.frequencies
        return torch.cat([phases.cos(), phases.sin()], dim=1) / math.sqrt(phases.shape[1])


class _Scaled(nn.Module):
    """A linear layer in the NTK parametrisation: standard normal weights, and the scale applied in the forward pass."""

    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs))
        self.scale = math.sqrt(gain / inputs)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x * self.scale, self.weight)
