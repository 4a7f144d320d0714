"""The secret rotation that hides the feature space from the server."""

from functools import lru_cache
from typing import cast

import numpy as np
import torch
from torch import Tensor

from drdv_fl.numerics.randomness import keyed_words


def blind(gram: Tensor, features: int, key: bytes) -> Tensor:
    """Turn the Gram matrix of [Phi | 1 | Y] into that of [Phi Q | 1 | Y], for the orthogonal Q of `key`."""
    turn, blinded = rotation(features, key, gram.device), gram.clone()
    blinded[:features] = turn.T @ blinded[:features]
    blinded[:, :features] = blinded[:, :features] @ turn
    return blinded


@lru_cache(maxsize=1)
def rotation(size: int, key: bytes, device: torch.device) -> Tensor:
    """A uniformly random orthogonal matrix: the QR factor of a Gaussian one, with R's diagonal made positive."""
    uniform = ((keyed_words(key, "rotation", size * size) >> 12).astype(np.float64) + 0.5) / 2**52
    q, r = torch.linalg.qr(torch.special.ndtri(torch.from_numpy(uniform).to(device)).view(size, size))
    return cast(Tensor, q * r.diagonal().sign())
