"""How far each share would move with another sample of the same hospitals' patients."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor

from drdv_fl.contributions.agreement import Agreement, measure_agreement
from drdv_fl.contributions.gains import COARSE_AXES, game_ridge, worth
from drdv_fl.contributions.games import Estimate, draw_coalitions, semivalues
from drdv_fl.contributions.screen import Pool
from drdv_fl.contributions.shares import Holdings, split
from drdv_fl.limits import Method

REPLICATES = 17
COALITIONS = 256
# A resample that shares rows with the sample overfits them. A short step, scaled up afterwards, does not.
STEP = 0.5
QUANTILE = 2.12  # Student's t for 95%, with 16 degrees of freedom
UNEVEN_NOISE = 2  # some rows are noisier than others, which widens the error of counting repeats

# From each party's Gram matrix, (parties, width, width), to the agreement and the gains.
Rescore = Callable[[Tensor], tuple[Agreement, Tensor]]


def pool_margins(pool: Pool, gains: Estimate, generator: np.random.Generator) -> Tensor:
    """`share_margins` for summaries, which are resampled on fewer axes."""
    moments, echoes = pool.moments.leading(COARSE_AXES), pool.echoes
    ridge, strata = game_ridge(moments), draw_coalitions(len(moments), COALITIONS, generator, moments.gram.device)
    width = moments.gram.shape[1]

    def rescore(joint: Tensor) -> tuple[Agreement, Tensor]:
        (gram, cross), (_, square) = (part.tensor_split([width], 2) for part in joint.tensor_split([width], 1))
        moved = replace(moments, gram=gram, cross=cross, square=square).centred()
        return measure_agreement(moved), semivalues(lambda s: worth(moved, ridge, s)[:, :1], strata).shapley[:, 0]

    def recount(noise: Tensor) -> Holdings:
        moved = replace(echoes, excess=echoes.excess * (1 + UNEVEN_NOISE * echoes.error * noise))
        return replace(pool.holdings, repeats=moved.repeats, counted=pool.rows * moved.discount)

    top, bottom = torch.cat([moments.gram, moments.cross], 2), torch.cat([moments.cross.mT, moments.square], 2)
    return share_margins(
        torch.cat([top, bottom], 1), moments.rows, rescore, recount, pool.agreement, gains, "deviation", generator
    )


def share_margins(
    grams: Tensor,
    rows: Tensor,
    rescore: Rescore,
    recount: Callable[[Tensor], Holdings],
    agreement: Agreement,
    gains: Estimate,
    method: Method,
    generator: np.random.Generator,
) -> Tensor:
    """The half-width of each party's 95% interval for the logarithm of its share, (parties,).

    Gaussian resamples of the `grams` of `rows` rows show how far the scores move. Those moves, and the errors of
    sampling coalitions and counting repeats, are added to the real scores, and the pot is split again. `recount` gives
    the holdings with the count of repeats off by some standard errors.
    """

    def scores(agreement: Agreement, gains: Tensor) -> Tensor:
        return torch.stack([agreement.real, agreement.relative, gains])

    def normal(*shape: int) -> Tensor:
        return STEP * torch.from_numpy(generator.standard_normal(shape)).to(grams)

    offset, root = scores(agreement, gains.shapley[:, 0]) - scores(*rescore(grams)), _root(grams)

    def replicate() -> Tensor:
        # To first order, the moments of as many Gaussian rows with the same second moments.
        noise = normal(*root.shape)
        moved = root + root @ (noise + noise.mT) / (8 * rows[:, None, None]).sqrt()
        real, relative, values = scores(*rescore(moved @ moved.mT)) + offset
        agreed = replace(agreement, real=real.clamp(min=agreement.real / 2), relative=relative.clamp(min=0))
        holdings = recount(normal(len(root)))
        return split(holdings, agreed, values + gains.variance[:, 0].sqrt() * normal(len(root)), method).shares

    return QUANTILE / STEP * torch.stack([replicate() for _ in range(REPLICATES)]).log().std(0)


def _root(grams: Tensor) -> Tensor:
    """The symmetric square root of each matrix."""
    values, vectors = torch.linalg.eigh(grams)
    return cast(Tensor, vectors * torch.where(values > 1e-10 * values[:, -1:], values, 0).sqrt()[:, None] @ vectors.mT)
