"""How the benchmarks take a time."""

import os
import platform
import timeit
from collections.abc import Callable

import torch


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several runs, in seconds."""
    return min(timeit.repeat(work, number=1, repeat=repeats))


def machine() -> str:
    return f"{os.cpu_count()} cores ({platform.machine()}), torch {torch.__version__}"
