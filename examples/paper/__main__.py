"""The experiments of Lin, Xu, Wu, Ng and Low, "Distributionally Robust Data Valuation" (ICML 2024).

python examples/paper FOLDER --out DIR

It needs `pip install '.[examples]'`, and uses a CUDA card if there is one. docs/paper.md lists the data files.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import experiments
import numpy as np
import pandas as pd
import results
import torch
from learners import KernelRidge, Network
from sets import SETS

LEARNERS = {"kernel ridge": KernelRidge, "network": Network}
WIDTH_ROWS = 500


def trial(name: str, kind: str, data: tuple, seed: int, options: argparse.Namespace) -> Iterator[tuple]:
    """Pairs of a table's name and its records."""
    setting, (X, Y, raw) = SETS[name], data
    count = setting.ridge_rows if kind == "kernel ridge" else setting.network_rows
    rows, pool, _ = np.split(np.random.default_rng(seed).permutation(len(X)), [count, count + setting.pool])
    learner = LEARNERS[kind](setting, X[rows], Y[rows], X[pool], Y[pool], seed)
    values = experiments.row_values(learner, baselines="baselines" not in options.skip)
    yield "keeping", experiments.keeping(learner, values)
    if X.ndim > 2 and seed == options.seed:
        results.extreme_images(raw[rows], values["deviation"], options.out / f"{name}-{kind.split()[0]}.png".lower())
    if "removal" not in options.skip:
        yield "removing", experiments.removing(learner, values)
    if isinstance(learner, KernelRidge):
        yield "change", experiments.deviation_and_change(learner, values["deviation"])
    elif name == "housing":
        yield "width", experiments.widening(learner.X[:WIDTH_ROWS], learner.Y[:WIDTH_ROWS], seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "folder", type=Path, nargs="?", default=Path("../shared/data"), help="holds the data, at any depth"
    )
    parser.add_argument("--out", type=Path, default=Path("paper-results"), help="a folder for the tables and figures")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--trials", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0, help="that of the first trial")
    parser.add_argument("--skip", nargs="+", choices=["baselines", "removal"], default=[], help="the slow parts")
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    records = defaultdict(list)
    for name in options.sets:
        data = SETS[name].data(options.folder, torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        for kind in options.learners:
            start = time.perf_counter()
            for seed in range(options.seed, options.seed + options.trials):
                for table, found in trial(name, kind, data, seed, options):
                    records[table] += [{"set": name, "learner": kind, "trial": seed, **record} for record in found]
            print(f"{name}, {kind}: {time.perf_counter() - start:.0f} s", flush=True)

    frames = {table: pd.DataFrame(found) for table, found in records.items()}
    for table, frame in frames.items():
        frame.to_csv(options.out / f"{table}.csv", index=False)
    (options.out / "results.md").write_text(text := "\n".join(results.tables(frames)), encoding="utf-8")
    results.figures(frames, options.out)
    print(f"\n{text}\nWrote these tables, the records and the figures to {options.out}")


main()
