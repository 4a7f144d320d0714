"""Hashes by which equal rows, labels and patient ids are found."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.numerics.randomness import keyed_words

CHUNK_VALUES = 2**20
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio, whose multiples are spread evenly

Hashes = NDArray[np.uint64]


def row_hashes(rows: Tensor, key: bytes) -> Hashes:
    """Of each row's values in single precision, (rows,). Zeros at its end, such as padding, change nothing."""
    flat = rows.reshape(len(rows), -1)
    weights = _weights(key, flat.shape[1] + 1)
    chunks = (chunk.float().numpy(force=True) for chunk in flat.split(1 + CHUNK_VALUES // len(weights)))
    mixed = np.concatenate([(values + 0.0).view(np.uint32) @ weights[1:] for values in chunks])  # -0 + 0 is 0
    return np.asarray((mixed ^ (mixed >> 32)) * (weights[0] | 1))  # a linear hash would keep the rows' structure


def input_hashes(inputs: Sequence[Tensor]) -> Hashes:
    """Of each row of all the model's `inputs` together, (rows,). They are for a site's own use, and have no secret."""
    each = [row_hashes(tensor, b"inputs" + b"+" * position) for position, tensor in enumerate(inputs)]
    return np.asarray(np.bitwise_xor.reduce(each))


def combined(first: Hashes, second: Hashes) -> Hashes:
    """A hash of each pair."""
    mixed: Hashes = first >> np.uint64(32)  # each further step is in place, since there may be millions
    mixed ^= first
    mixed *= GOLDEN
    mixed += second
    mixed ^= mixed >> 29
    mixed *= GOLDEN
    return mixed


def text_hashes(texts: Sequence[str]) -> Hashes:
    """Of each text, (texts,)."""
    digests = (hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), dtype="<u8")


def id_hashes(ids: NDArray[Any]) -> Hashes:
    """Of each row's patient id, (rows,). Raises PartyError unless every row has one whole number, or every row text."""
    if ids.size != len(ids):
        raise PartyError(Flag.WRONG_SHAPE, f"Each row needs one patient id, got ids of shape {ids.shape}.")
    ids = ids.ravel()
    if ids.dtype == object and all(isinstance(value, Real) for value in ids):
        ids = np.array(ids.tolist())
    if ids.dtype.kind in "iu" or (ids.dtype.kind == "f" and np.isfinite(ids).all() and not (ids % 1).any()):
        return ids.astype(np.int64).view(np.uint64)
    texts = ids.tolist()
    if not all(isinstance(text, str) and text.strip() for text in texts):
        raise PartyError(Flag.WRONG_SHAPE, "Every row needs a patient id, which must be a whole number or text.")
    return text_hashes([text.strip().casefold() for text in texts])


@lru_cache(maxsize=16)
def _weights(key: bytes, count: int) -> Hashes:
    return keyed_words(key, "tally", count)
