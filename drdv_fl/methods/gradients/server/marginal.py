"""Each party's marginal contribution to the DRGE, in closed form.

The players are the patients. For many small players the Shapley value is the Aumann-Shapley value: let every party
bring the fraction t of its data, and integrate from 0 to 1 how fast each one lowers the error. With G = F'F and
c = F'Y, summed over the parties,

    model(t)     = (t G + ridge)^-1 t c
    deviation_i  = (t G + ridge)^-1 (c_i - G_i model(t))      how the model moves as party i brings more
    value_i      = integral of  < -gradient of the DRGE, deviation_i >  dt

The deviation is the signed form of the one in Lin et al. (ICML 2024), who take its norm. It is a sum over the party's
rows, and so is the value. On the eigenvectors of G, the inverse is a division.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.gradients.server.moments import Moments, trace
from drdv_fl.rule.robust import judge_weights


@dataclass(frozen=True)
class _Point:
    """The consortium when every party brings the fraction `t` of its data. Its share of the integral is `dt`."""

    t: Tensor
    dt: Tensor
    inverse: Tensor  # the diagonal of (t G + ridge)^-1, (axes,)
    model: Tensor  # (axes, columns)
    fitted: Tensor  # G_i model, (parties, axes, columns)
    leverage: Tensor  # trace(G_i (t G + ridge)^-1), (parties,)
    residual: Tensor  # the sum of squared errors on each party's own rows, (parties,)


@dataclass(frozen=True)
class _Prices:
    """The integral is linear in a party's moments: value_i = <cross, c_i> - <gram, G_i> - optimism_i."""

    cross: Tensor  # (axes, columns)
    gram: Tensor  # (axes, axes)
    optimism: Tensor  # (parties,)


class Path:
    """The ridge models from no data to all of it, and what each party adds along the way.

    Every party judges on its own patients. Their rows were fitted, so Mallows' Cp adds the optimism
    2 t noise leverage to each one's squared errors.

    Attributes
    ----------
    noise : (parties,)
        The variance of each party's labels around the full model.
    """

    def __init__(self, moments: Moments, ridge: Tensor) -> None:
        spectrum, self._axes = torch.linalg.eigh(moments.gram.sum(0))
        self._moments = moments.rotated(self._axes)
        self._spectrum = spectrum.clamp(min=0)
        self._ridge = ridge
        self._end = self._at(torch.ones_like(ridge), torch.zeros_like(ridge))
        self._free_rows = moments.rows * (1 - (self._end.leverage / moments.rows).clamp(max=RULE.max_leverage))
        self.noise = self._end.residual.clamp(min=0) / self._free_rows
        self._prices = self._integrate()

    def values(self) -> tuple[Tensor, Tensor]:
        """Each party's part of the fall in DRGE, and its standard error over samples of patients, both (parties,)."""
        moments = self._moments
        prices = self._prices
        values = (moments.cross * prices.cross).sum((1, 2)) - moments.gram.flatten(1) @ prices.gram.flatten()
        # The noise in a party's labels reaches its value through F'Y.
        label_noise = moments.residual_square(self._end.model) / self._free_rows[:, None, None]
        variances = (prices.cross.T @ (moments.gram @ prices.cross) * label_noise).sum((1, 2))
        return values - prices.optimism, variances.clamp(min=0).sqrt()

    def row_values(self, features: Tensor, labels: Tensor) -> Tensor:
        """The value of single rows, (rows,), from their `features`, (rows, axes), and `labels`, (rows, columns)."""
        rotated: Tensor = features @ self._axes
        return (rotated @ self._prices.cross * labels).sum(1) - (rotated @ self._prices.gram * rotated).sum(1)

    def helps(self, judges: Tensor) -> Tensor:
        """Each party's part of the fall in the loss of each of `judges`, which are positions, (parties, judges)."""
        moments = self._moments
        falls = moments.rows.new_zeros(len(moments), len(judges))
        leverage = torch.zeros_like(moments.rows)
        overlap = torch.zeros_like(moments.gram[0])
        for point in self._points():
            pull = moments.cross - point.fitted
            falls += 2 * point.dt * (point.inverse[:, None] * pull).flatten(1) @ pull[judges].flatten(1).T
            leverage += point.dt * point.leverage
            overlap += point.dt * point.t * point.inverse.outer(point.inverse)
        relief = moments.gram.flatten(1) @ (moments.gram[judges] * overlap).flatten(1).T
        optimism = 2 * self.noise[judges] * (leverage.diag()[:, judges] - relief)
        return (falls - optimism) / moments.rows[judges]

    def _integrate(self) -> _Prices:
        moments = self._moments
        final = self._losses(self._end)
        base = moments.rows / moments.rows.sum()
        reducible = base @ (trace(moments.square) / moments.rows - final)

        cross = torch.zeros_like(moments.cross[0])
        gram = torch.zeros_like(moments.gram[0])
        optimism = torch.zeros_like(moments.rows)
        for point in self._points():
            judges = judge_weights(self._losses(point) - final, base, reducible) / moments.rows
            # Minus the gradient of the DRGE in the model, already divided by (t G + ridge).
            slope = 2 * point.inverse[:, None] * torch.tensordot(judges, moments.cross - point.fitted, dims=1)
            cross += point.dt * slope
            gram += point.dt * slope @ point.model.T
            # More of a party's rows raise its own optimism, and lower that of every judge whom they resemble.
            weights = 2 * point.dt * judges * self.noise
            optimism += weights * point.leverage
            gram -= point.t * torch.tensordot(weights, moments.gram, dims=1) * point.inverse.outer(point.inverse)
        return _Prices(cross, gram, optimism)

    def _points(self) -> Iterator[_Point]:
        """Gauss-Legendre nodes in log(1 + t * strength), since each axis is learnt over about one decade of t."""
        strength = (self._spectrum[-1] / self._ridge).clamp(min=1)
        span = strength.log1p()
        for node, weight in zip(*np.polynomial.legendre.leggauss(RULE.path_nodes), strict=True):
            t = (span * (1 + node) / 2).expm1() / strength
            yield self._at(t, weight * span / 2 * (t + 1 / strength))

    def _at(self, t: Tensor, dt: Tensor) -> _Point:
        moments = self._moments
        inverse = 1 / (t * self._spectrum + self._ridge)
        model = t * inverse[:, None] * moments.cross.sum(0)
        fitted = moments.gram @ model
        residual = trace(moments.square) + ((fitted - 2 * moments.cross) * model).sum((1, 2))
        return _Point(t, dt, inverse, model, fitted, moments.gram.diagonal(dim1=1, dim2=2) @ inverse, residual)

    def _losses(self, point: _Point) -> Tensor:
        """Each judge's mean squared error on new patients, (parties,)."""
        return (point.residual + 2 * point.t * self.noise * point.leverage) / self._moments.rows
