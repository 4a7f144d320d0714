"""The secret rotation that hides the feature space from the server."""

from functools import lru_cache
from typing import cast

import numpy as np
import torch
from torch import Tensor

from drdv_fl.numerics.randomness import keyed_words


def blind(gram: Tensor, features: int, key: bytes) -> Tensor:
    """Turn the Gram matrix of [Phi | 1 | Y] into that of [Phi Q | 1 | Y], for the orthogonal Q of `key`.

    A rotation keeps all inner products between rows, so it changes no ridge model's predictions and no score.

    Parameters
    ----------
    gram : Tensor of shape (features + 1 + labels, features + 1 + labels)
        In float64. It is left unchanged.
    features : int
        The number of columns of Phi.
    key : bytes
        Known to the parties, and not to the server.
    """
    q = rotation(features, key, gram.device)
    blinded = gram.clone()
    blinded[:features] = q.T @ blinded[:features]
    blinded[:, :features] = blinded[:, :features] @ q
    return blinded


@lru_cache(maxsize=1)  # in a simulation, every party asks for the same one
def rotation(size: int, key: bytes, device: torch.device) -> Tensor:
    """The uniformly random orthogonal matrix of `key`, (size, size), in float64. The caller must not change it.

    It is the Q of a Gaussian matrix's QR decomposition, with the signs that make R's diagonal positive. Without those
    signs Q is not uniform (Mezzadri, Notices of the AMS, 2007), and may depend on the linear algebra library.
    """
    words = keyed_words(key, "rotation", size * size)
    # The top 52 bits and a half are exact in float64, and give a number strictly between 0 and 1.
    uniform = ((words >> 12).astype(np.float64) + 0.5) / 2**52
    gaussian = torch.special.ndtri(torch.from_numpy(uniform).to(device))
    q, r = torch.linalg.qr(gaussian.view(size, size))
    return cast(Tensor, q * r.diagonal().sign())
