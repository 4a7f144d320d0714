"""How the benchmarks take a time, and the data that they take it on."""

import os
import platform
import timeit
from collections.abc import Callable, Iterable

import numpy as np
import torch


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several runs, in seconds."""
    return min(timeit.repeat(work, number=1, repeat=repeats))


def machine() -> str:
    return f"{os.cpu_count()} cores ({platform.machine()}), torch {torch.__version__}"


def synthetic_parties(sizes: Iterable[int]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Parties with 20 inputs, each shifted in its own way, and a noisy, nonlinear binary label."""
    generator, parties = np.random.default_rng(0), {}
    for number, size in enumerate(sizes):
        X = (generator.normal(size=(size, 20)) + 0.3 * generator.normal(size=20)).astype(np.float32)
        parties[f"site-{number}"] = X, (X[:, 0] + X[:, 1] * X[:, 2] + generator.normal(size=size) > 0).astype(int)
    return parties
