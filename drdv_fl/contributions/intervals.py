"""How far each share would move with another sample of the same hospitals' patients."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from drdv_fl.contributions.agreement import Agreement, measure_agreement
from drdv_fl.contributions.gains import COARSE_AXES, game_ridge, worth
from drdv_fl.contributions.games import Estimate, draw_coalitions, semivalues
from drdv_fl.contributions.moments import Moments
from drdv_fl.contributions.screen import Pool
from drdv_fl.contributions.shares import split

REPLICATES = 17
COALITIONS = 256
# A resample that shares rows with the sample overfits them. A short step, scaled up afterwards, does not.
STEP = 0.5
QUANTILE = 2.12  # Student's t for 95%, with 16 degrees of freedom
UNEVEN_NOISE = 2  # some rows are noisier than others, which widens the error of counting repeats


def share_margins(pool: Pool, agreement: Agreement, gains: Estimate, generator: np.random.Generator) -> Tensor:
    """The half-width of each party's 95% interval for the logarithm of its share, (parties,).

    Gaussian resamples of the summaries, on fewer axes, show how far the scores move. Those moves, and the errors of
    sampling coalitions and counting repeats, are added to the real scores, and the pot is split again.
    """
    moments = pool.moments.leading(COARSE_AXES)
    ridge, strata = game_ridge(moments), draw_coalitions(len(moments), COALITIONS, generator, moments.gram.device)

    def scores(moments: Moments) -> Tensor:
        found = measure_agreement(moments)
        values = semivalues(partial(worth, moments, ridge), strata).shapley[:, 0]
        return torch.stack([found.real, found.relative, values])

    offset, root = (
        torch.stack([agreement.real, agreement.relative, gains.shapley[:, 0]]) - scores(moments),
        _root(moments),
    )

    def normal(*shape: int) -> Tensor:
        return STEP * torch.from_numpy(generator.standard_normal(shape)).to(root)

    def replicate() -> Tensor:
        real, relative, values = scores(_resampled(moments, root, normal(*root.shape))) + offset
        agreed = replace(agreement, real=real.clamp(min=agreement.real / 2), relative=relative.clamp(min=0))
        excess = pool.echoes.excess * (1 + UNEVEN_NOISE * pool.echoes.error * normal(len(root)))
        echoes = replace(pool.echoes, excess=excess)
        counted = replace(pool, echoes=echoes, moments=moments.weighted(echoes.discount / pool.echoes.discount))
        return split(counted, agreed, values + gains.variance[:, 0].sqrt() * normal(len(root))).shares

    return QUANTILE / STEP * torch.stack([replicate() for _ in range(REPLICATES)]).log().std(0)


def _root(moments: Moments) -> Tensor:
    """The symmetric square root of each party's Gram matrix of [F | Y]."""
    top, bottom = torch.cat([moments.gram, moments.cross], 2), torch.cat([moments.cross.mT, moments.square], 2)
    values, vectors = torch.linalg.eigh(torch.cat([top, bottom], 1))
    return torch.as_tensor(
        vectors * torch.where(values > 1e-10 * values[:, -1:], values, 0).sqrt()[:, None] @ vectors.mT
    )


def _resampled(moments: Moments, root: Tensor, noise: Tensor) -> Moments:
    """To first order, the moments of as many Gaussian rows with the same second moments."""
    moved = root + root @ (noise + noise.mT) / (8 * moments.rows[:, None, None]).sqrt()
    joint, width = moved @ moved.mT, moments.gram.shape[1]
    parts = {"gram": joint[:, :width, :width], "cross": joint[:, :width, width:], "square": joint[:, width:, width:]}
    return replace(moments, **parts).centred()
