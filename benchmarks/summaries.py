"""One party's summary, from rows that are made as they are read, so that only the summary's own memory shows."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial

import torch
from networks import paper_mlp
from timing import best_time, fresh, matrix_rate, row, table
from torch.utils.data import DataLoader, IterableDataset

from drdv_fl.definitions.limits import FEATURES
from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.party.summarise import summarise
from drdv_fl.methods.recipe import BATCH_ROWS, Recipe


class Stream(IterableDataset):
    def __init__(self, rows: int) -> None:
        self.rows = rows

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        generator = torch.Generator().manual_seed(0)  # every reading must give the same rows
        for start in range(0, self.rows, BATCH_ROWS):
            X = torch.randn(min(BATCH_ROWS, self.rows - start), 20, generator=generator)
            yield X, X[:, 0] > X[:, 1]


def seconds(rows: int, device: str = "cpu") -> float:
    recipe, load = Recipe(partial(paper_mlp, 20, 2), device=device), partial(DataLoader, Stream(rows), batch_size=None)
    return best_time(partial(summarise, load, recipe, Secret.for_rehearsal(0), ""), 1)


def run(_: Namespace) -> None:
    table("A party's summary", "Rows", "Time (s)", "Peak memory (GB)", "Part of the matrix rate")
    for rows in (10_000, 100_000, 1_000_000):
        time, peak = fresh(seconds, rows)
        # Only the symmetric product counts as work: one multiplication and one addition for each entry of its triangle.
        row(f"{rows:,}", time, peak, rows * FEATURES**2 / time / matrix_rate(torch.float64))
