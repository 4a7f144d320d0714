"""The trials' records as Markdown tables and figures."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from experiments import EPSILONS
from matplotlib.figure import Figure
from sets import PUBLISHED, SETS
from torch import Tensor

import drdv_fl

CASE = ["set", "learner"]


def markdown(title: str, table: pd.DataFrame) -> str:
    table = table.reset_index().fillna("")
    lines = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    return "\n".join([f"## {title}", "", *(f"| {' | '.join(map(str, line))} |" for line in lines), ""])


def with_error(values: pd.Series) -> str:
    digits = max(0, 3 - int(np.floor(np.log10(max(abs(values.mean()), 0.1)))) - (abs(values.mean()) < 1))
    return f"{values.mean():.{digits}f}" + f" ± {values.sem():.{digits}f}" * (len(values) > 1)


def spread(records: pd.DataFrame, rows: list[str], columns: str, values: str = "drge") -> pd.DataFrame:
    return records.pivot_table(values, rows, columns, with_error, sort=False)


def tables(found: dict[str, pd.DataFrame]) -> Iterator[str]:
    keeping = found["keeping"]
    ours = spread(keeping.query("kept == 0.45"), CASE, "method").filter(["random", "deviation", "cut deviation"])
    paper = [PUBLISHED[learner][list(SETS).index(name)] for name, learner in ours.index]
    yield markdown("45% kept", ours.join(pd.DataFrame(paper, ours.index, ["paper, random", "paper, deviation"])))
    for kept, records in keeping.groupby("kept"):
        yield markdown(f"Every method, {kept:.0%} kept", spread(records, CASE, "method"))
    pairs = keeping.pivot_table("drge", [*CASE, "kept", "trial"], "method", sort=False)
    ratios = pairs.assign(drge=pairs.select_rows / pairs.random).reset_index()
    yield markdown("select_rows over random", spread(ratios, CASE, "kept"))
    if "change" in found:
        ranks = (
            found["change"]
            .groupby(["set", "trial"], sort=False)
            .apply(lambda x: x.deviation.corr(x.change, "spearman"))
        )
        yield markdown(
            "Deviation and the change in DRGE",
            ranks.groupby("set", sort=False).agg(with_error).to_frame("rank correlation"),
        )
    if "removing" in found:
        half = found["removing"][
            found["removing"].groupby(CASE).removed.transform("median") == found["removing"].removed
        ]
        yield markdown("Half the sample removed", spread(half, [*CASE, "first"], "method"))
    if "width" in found:
        yield markdown("Width", found["width"].groupby("width")[["kernel error", "rank correlation"]].agg(with_error))


def panels(groups: list, out: Path, columns: int = 4) -> Iterator[tuple]:
    """An axes and the records for each group. The figure is saved after the last."""
    rows = -(-len(groups) // columns)
    figure = Figure((4 * min(columns, len(groups)), 3 * rows), layout="constrained")
    for place, (name, records) in enumerate(groups, start=1):
        yield figure.add_subplot(rows, min(columns, len(groups)), place, title=", ".join(name)), records
    named = {line.get_label(): line for ax in figure.axes for line in ax.lines if line.get_label()[0] != "_"}
    for ax in figure.axes:
        ax.legend_ = None
    if named:
        figure.legend(named.values(), named, loc="outside lower center", ncols=1 + 2 * len(figure.axes))
    figure.savefig(out, dpi=90)


def figures(found: dict[str, pd.DataFrame], out: Path) -> None:
    def groups(records: pd.DataFrame, by: list[str]) -> list:
        return list(records.groupby(by, sort=False))

    for ax, records in panels(groups(found["keeping"].query("kept == 0.45"), CASE), out / "epsilon.png"):
        means = records.groupby("method", sort=False)[[f"epsilon {epsilon}" for epsilon in EPSILONS]].mean()
        ax.plot(list(map(str, EPSILONS)), means.T, marker=".", label=list(means.index))
        ax.set(xlabel="Epsilon", ylabel="DRGE, 45% kept", yscale="log")
    if "removing" in found:
        named = found["removing"].assign(first=found["removing"]["first"] + " first")
        for ax, records in panels(groups(named, [*CASE, "first"]), out / "removal.png"):
            curves = {
                method: [drdv_fl.Curve(x.removed.to_numpy(), x.drge.to_numpy()) for _, x in trials.groupby("trial")]
                for method, trials in records.groupby("method", sort=False)
            }
            drdv_fl.plot_curves(curves, ax)
    if "change" in found:
        for ax, records in panels(groups(found["change"], ["set"]), out / "change.png", 5):
            ax.loglog(records.deviation, records.change, ".", alpha=0.3)
            ax.set(xlabel="Deviation", ylabel="Size of the change in DRGE")
    if "width" in found:
        for ax, records in panels(groups(found["width"], ["set"]), out / "width.png"):
            records.groupby("width")[["kernel error", "rank correlation"]].mean().plot(ax=ax, logx=True, marker=".")


def extreme_images(images: np.ndarray, deviation: Tensor, out: Path, count: int = 12) -> None:
    order = deviation.argsort().cpu().numpy()
    halves = [(["Highest deviation"], order[::-1][:count]), (["Lowest deviation"], order[:count])]
    for ax, rows in panels(halves, out, 1):
        ax.imshow(np.hstack(images[rows].transpose(0, 2, 3, 1)).squeeze(), cmap="gray_r")
        ax.set_axis_off()
        ax.figure.set_size_inches(8, 2.2)
