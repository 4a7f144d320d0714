"""Kernels for those with no network: exact for rows, and as random features for parties."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_KERNEL_ROWS
from drdv_fl.numerics.arrays import Device, as_finite, like

NTK_WIDTH = 1024


class Kernel(ABC):
    """Called with one array of rows or two, it gives their kernel matrix in float64. It also stands in for a model."""

    def __call__(self, X: Any, Z: Any = None, *, device: Device = "auto") -> Any:
        left = _matrix(X, "X", device)
        right = left if Z is None else _matrix(Z, "Z", device)
        if left.shape[1] != right.shape[1] or len(left) * len(right) > MAX_KERNEL_ROWS**2:
            raise InputError(
                f"X and Z need the same columns, and a kernel may have {MAX_KERNEL_ROWS**2:,} entries. "
                f"Got {tuple(left.shape)} and {tuple(right.shape)}."
            )
        return like(self.matrix(left, right), X)

    @abstractmethod
    def matrix(self, X: Tensor, Z: Tensor) -> Tensor: ...

    @abstractmethod
    def layers(self, inputs: int, features: int) -> list[nn.Module]:
        """Those of a random network whose empirical NTK estimates this kernel."""

    def network(self, inputs: int, features: int) -> nn.Module:
        net = nn.Sequential(_AsRows(), *self.layers(inputs, features))
        vars(net)["drdv_recipe"] = repr(self)
        return net


@dataclass(frozen=True)
class LinearKernel(Kernel):
    """x . z"""

    def matrix(self, X: Tensor, Z: Tensor) -> Tensor:
        return X @ Z.T

    def layers(self, inputs: int, features: int) -> list[nn.Module]:
        return [nn.Linear(inputs, 1, bias=False)]


@dataclass(frozen=True)
class RBF(Kernel):
    """exp(-|x - z|^2 / (2 length_scale^2))"""

    length_scale: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.length_scale < math.inf:
            raise InputError(f"length_scale must be positive and finite, got {self.length_scale!r}.")
        object.__setattr__(self, "length_scale", float(self.length_scale))

    def matrix(self, X: Tensor, Z: Tensor) -> Tensor:
        centre = X.mean(0)  # so that large inputs keep their digits
        left, right = (X - centre) / self.length_scale, (Z - centre) / self.length_scale
        exponent = torch.addmm(right.square().sum(1), left, right.T, beta=-0.5)
        return exponent.sub_(left.square().sum(1, keepdim=True), alpha=0.5).clamp_(max=0).exp_()

    def layers(self, inputs: int, features: int) -> list[nn.Module]:
        waves = _Waves(torch.randn(inputs, features // 2) / self.length_scale)
        return [waves, nn.Linear(features // 2 * 2, 1, bias=False)]


@dataclass(frozen=True)
class ReluNTK(Kernel):
    """The NTK of an infinitely wide ReLU network with `depth` hidden layers and no biases.

    Its weights are standard normal. The first layer divides by the root of its inputs, and each later one by the root
    of half its inputs.
    """

    depth: int = 2

    def __post_init__(self) -> None:
        if not (isinstance(self.depth, int) and 1 <= self.depth <= 32):
            raise InputError(f"depth must be a whole number from 1 to 32, got {self.depth!r}.")

    def matrix(self, X: Tensor, Z: Tensor) -> Tensor:
        # The arc-cosine recursion, on rows of length 1.
        tangent = nn.functional.normalize(X, eps=1e-300) @ nn.functional.normalize(Z, eps=1e-300).T
        cosine = tangent.clone()
        for _ in range(self.depth):
            # The angle's slope is infinite at 0, so rounding would tell a row from itself.
            angle = cosine.clamp_(-1, 1).masked_fill_(cosine > 1 - 1e-14, 1).acos()
            active = 1 - angle / math.pi
            cosine.mul_(active).add_(angle.sin_(), alpha=1 / math.pi)
            tangent.mul_(active).add_(cosine)
        return tangent.mul_(X.norm(dim=1, keepdim=True) / X.shape[1]).mul_(Z.norm(dim=1))

    def layers(self, inputs: int, features: int, width: int = NTK_WIDTH) -> list[nn.Module]:
        layers: list[nn.Module] = [_Scaled(inputs, width, 1)]
        for outputs in [width] * (self.depth - 1) + [1]:
            layers += [nn.ReLU(), _Scaled(width, outputs, 2)]
        return layers


def _matrix(rows: Any, what: str, device: Device) -> Tensor:
    values = as_finite(rows, what, device)
    if not values.ndim or not values.numel():
        raise InputError(f"{what} must hold at least one row, got shape {tuple(values.shape)}.")
    return values.reshape(len(values), -1)


class _AsRows(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), -1).float()


class _Waves(nn.Module):
    """Random Fourier features (Rahimi and Recht, 2007)."""

    frequencies: Tensor

    def __init__(self, frequencies: Tensor) -> None:
        super().__init__()
        self.register_buffer("frequencies", frequencies)

    def forward(self, x: Tensor) -> Tensor:
        phases = x @ self.frequencies
        return torch.cat([phases.cos(), phases.sin()], dim=1) / math.sqrt(phases.shape[1])


class _Scaled(nn.Module):
    def __init__(self, inputs: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.weight, self.scale = nn.Parameter(torch.randn(outputs, inputs)), math.sqrt(gain / inputs)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x * self.scale, self.weight)
