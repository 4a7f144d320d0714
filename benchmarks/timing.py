"""How the benchmarks take a time, and the data that they take it on."""

import json
import multiprocessing
import os
import platform
import subprocess
import timeit
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch


def best_time(work: Callable[[], object], repeats: int = 5) -> float:
    """The shortest of several runs, in seconds, with all that they left for a card to do."""

    def finished() -> None:
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()

    return min(timeit.repeat(finished, number=1, repeat=repeats))


def fresh(work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    """What `work` returns in a new process, and that process's peak memory in GB. Linux only."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, work, *arguments).result()


def _with_peak(work: Callable[..., Any], *arguments: object) -> tuple[Any, float]:
    return work(*arguments), peak_memory()


def peak_memory() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9


def matrix_rate(dtype: torch.dtype, device: str = "cpu") -> float:
    """Floating-point operations a second in a large matrix product."""
    matrix = torch.randn(size := 2048 if device == "cpu" else 8192, size, dtype=dtype, device=device)
    return 2 * size**3 / best_time(lambda: matrix @ matrix)


def machine() -> str:
    card = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    rates = (f"{matrix_rate(dtype) / 1e9:.0f} GFLOP/s in {dtype}" for dtype in (torch.float32, torch.float64))
    return f"{os.cpu_count()} cores ({platform.machine()}; {', '.join(rates)}){card}, torch {torch.__version__}"


def ask_peers(python: Path | None, *arguments: object) -> dict[str, Any]:
    """What `peer_timings.py` reports in the peers' environment. Nothing, if there is none."""
    if python is None:
        return {}
    command = [python, "-W", "ignore", Path(__file__).with_name("peer_timings.py"), *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])


def row(*cells: object) -> None:
    """One line of a Markdown table."""
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def synthetic_parties(sizes: Iterable[int]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Parties with 20 inputs, each shifted in its own way, and a noisy, nonlinear binary label."""
    generator, parties = np.random.default_rng(0), {}
    for number, size in enumerate(sizes):
        X = (generator.normal(size=(size, 20)) + 0.3 * generator.normal(size=20)).astype(np.float32)
        parties[f"site-{number}"] = X, (X[:, 0] + X[:, 1] * X[:, 2] + generator.normal(size=size) > 0).astype(int)
    return parties
