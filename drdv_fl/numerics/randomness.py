"""Randomness that every party reproduces from a key, and that leaves the user's generators alone."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray


def keyed_words(key: bytes, label: str, count: int) -> NDArray[np.uint64]:
    """`count` uniform 64-bit words, which depend only on `key` and `label`. Each use of a key has its own label.

    SHAKE-256 (FIPS 202) is used because NumPy's and torch's generators can be predicted from their output, and do not
    promise the same stream in the versions that different hospitals run.
    """
    stream = hashlib.shake_256(key + label.encode()).digest(8 * count)
    return np.frombuffer(stream, dtype="<u8")


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and torch, and put their states back afterwards."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    cards = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []  # or this would start CUDA
    with torch.random.fork_rng(devices=cards):
        random.seed(seed)
        np.random.seed(seed % 2**32)
        # torch.manual_seed would also reseed accelerators whose state is not forked above.
        torch.default_generator.manual_seed(seed % 2**63)
        if cards:
            torch.cuda.manual_seed_all(seed % 2**63)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)
