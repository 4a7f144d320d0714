"""How well each party's labels agree with the consortium's model, and what that says about them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from drdv_fl.contributions.moments import Moments, trace, votes
from drdv_fl.contributions.ridge import MAX_LEVERAGE, choose_ridge, fit
from drdv_fl.contributions.robust import winsorised

PRIOR_REAL = 0.9
# An honest party's effect is taken to be this multiple of its peers', give or take this much.
HONEST_EFFECT, HONEST_SPREAD = 0.9, 0.3
MAX_CORRELATION = 0.98  # beyond this, a few rows decide the effect
ONE_CLASS_REAL = 0.2
DOUBTFUL_BELOW = 0.5
CONTRARY_Z = -3


@dataclass(frozen=True)
class Agreement:
    """Tensors are (parties,)."""

    correlation: Tensor  # of its labels with the model's cross-validated predictions
    precision: Tensor  # 1 / the standard error of that correlation
    real: Tensor  # the probability that its labels are real
    relative: Tensor  # its effect over its peers', drawn towards 1 as far as it is noise
    varies: Tensor  # whether it has more than one class
    usual: Tensor  # the correlation that a party of average balance would have, ()
    signal: Tensor  # the mean squared z that honest parties of these sizes would reach, ()

    @property
    def z(self) -> Tensor:
        return self.correlation * self.precision

    @property
    def doubtful(self) -> Tensor:
        return self.varies & ((self.real < DOUBTFUL_BELOW) | (self.z < CONTRARY_Z))

    def real_with_one_class(self, rows: Tensor) -> float:
        """The chance for another party, which shows nothing either way: its few cases may have been withheld."""
        expected = HONEST_EFFECT * self.usual * rows.sqrt()
        return max(ONE_CLASS_REAL, float(_log_odds_real(0 * expected, expected).sigmoid()))


def measure_agreement(moments: Moments) -> Agreement:
    """The agreement with the ridge model of all these parties."""
    own, peers = _correlations(moments.weighted(moments.votes / moments.rows).centred(), moments.rows)
    return compare_correlations(own, peers, moments.rows, moments.balance, _label_dimensions(moments.within()[2]))


def _label_dimensions(covariances: Tensor) -> Tensor:
    """The effective number of independent label columns, from their covariance matrices."""
    return trace(covariances).square() / covariances.square().sum((-2, -1))


def compare_correlations(
    own: Tensor, peers: Tensor, rows: Tensor, balance: Tensor, dimensions: Tensor, *, guarded: bool = False
) -> Agreement:
    """Compare each party with the others, by its labels' correlations with everyone's model and with its peers'.

    Its effect is atanh(correlation) / balance, which unlike the correlation hardly depends on how rare its cases are.
    If `guarded`, the most extreme effects count only as the next ones do in what is expected of the other parties.
    """
    varies = balance > 0
    dimensions = torch.where(varies, dimensions, 1)
    precision = (rows * dimensions).sqrt()
    # A party could fit labels that run against its peers' in a corner of its own, so that counts against it.
    correlation = (own + 2 * dimensions * (peers + 1 / precision).clamp(max=0)).clamp(-MAX_CORRELATION, MAX_CORRELATION)

    weights = votes(rows) * balance.square()
    effect = torch.where(varies, correlation.atanh() / balance, 0)
    counted = winsorised(effect, varies) if guarded else effect
    typical = ((weights @ counted - weights * counted) / (weights.sum() - weights)).nan_to_num(0, 0, 0).clamp(min=0)
    usual_balance = balance.sum() / varies.sum().clamp(min=1)
    balance = torch.where(varies, balance, usual_balance)
    expected = (typical * balance).tanh() * precision

    real = _log_odds_real(correlation * precision, HONEST_EFFECT * expected).sigmoid()
    information, prior = (balance * precision).square() * typical, HONEST_SPREAD**-2
    relative = ((information * effect + prior) / (information * typical + prior)).clamp(min=0)
    return Agreement(
        correlation,
        precision,
        real=torch.where(varies, real, real.clamp(min=ONE_CLASS_REAL)),
        relative=torch.where(varies, relative, 1),
        varies=varies,
        usual=(weights @ counted / weights.sum() * usual_balance).nan_to_num(0.0).clamp(min=0).tanh(),
        signal=expected.square().mean(),
    )


def _correlations(moments: Moments, rows: Tensor) -> tuple[Tensor, Tensor]:
    """Of each party's labels with everyone's model, cross-validated, and with the other parties' model."""
    count, ridge = len(moments), choose_ridge(moments)
    weights = fit(moments, ridge, 1 - torch.eye(count + 1, count, dtype=rows.dtype, device=rows.device))
    gram, cross, square = moments.within()
    inverse = torch.linalg.inv_ex(moments.gram.sum(0) + gram.new_full(gram.shape[1:2], ridge).diag()).inverse
    yy = trace(square)

    def products(weights: Tensor) -> tuple[Tensor, Tensor]:
        weights = weights @ moments.directions
        return ((gram @ weights) * weights).sum((1, 2)), (weights * cross).sum((1, 2))

    def correlation(pp: Tensor, py: Tensor) -> Tensor:
        return torch.where((moments.balance > 0) & (pp > 1e-18 * yy), py / (pp * yy).sqrt(), 0)

    (pp, py), (peers_pp, peers_py) = products(weights[-1]), products(weights[:-1])
    # Leaving a row out takes about h * y off its prediction p, where h is the mean leverage.
    h = ((gram * inverse).sum((1, 2)) / rows).clamp(max=MAX_LEVERAGE)
    # Peers that lack a party's classes predict next to nothing for them, and the sign of that means nothing.
    return correlation(pp - 2 * h * py + h * h * yy, py - h * yy), correlation(peers_pp.maximum(pp / 4), peers_py)


def _log_odds_real(z: Tensor, expected: Tensor) -> Tensor:
    """Bayes' rule for z ~ N(expected, 1 + (spread * expected)^2) against z ~ N(0, 1)."""
    extra = (HONEST_SPREAD * expected).square()
    z = z.clamp(min=-expected / extra.clamp(min=1e-300))  # below this, the wider curve would rise again
    return (
        math.log(PRIOR_REAL / (1 - PRIOR_REAL))
        + (z.square() - (z - expected).square() / (1 + extra) - extra.log1p()) / 2
    )
