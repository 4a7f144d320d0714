"""What a valuation is worth: a model's error as rows are removed in the order of their values."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drdv_fl.definitions.errors import InputError
from drdv_fl.numerics.arrays import as_tensor


@dataclass(frozen=True)
class Curve:
    removed: NDArray[np.int64]  # numbers of rows
    errors: NDArray[np.float64]


def remaining_rows(values: Any, removed: int, highest_first: bool) -> NDArray[np.intp]:
    """The positions left when that many rows of highest or lowest value are gone. A row of value NaN always stays."""
    numbers = as_tensor(values, "values").double().cpu().numpy()
    if numbers.ndim != 1 or not 0 <= removed <= min((~np.isnan(numbers)).sum(), len(numbers) - 1):
        raise InputError(f"values must be (n,), with over {removed:,} rows to remove from. Got shape {numbers.shape}.")
    return np.sort(np.argsort(-numbers if highest_first else numbers, kind="stable")[removed:])


def removal_curve(
    values: Any, error: Callable[[NDArray[np.intp]], float], removed: Sequence[int], *, highest_first: bool = True
) -> Curve:
    """`error` fits a model on the rows at some positions and scores it. It is called once for each count in `removed`.

    Good values make the error rise quickly when the highest go first, and slowly when the lowest do.
    """
    subsets = [remaining_rows(values, count, highest_first) for count in removed]
    return Curve(np.array(removed), np.array([float(error(rows)) for rows in subsets]))


def plot_curves(curves: Mapping[str, Curve | Sequence[Curve]], ax: Any = None, label: str = "DRGE") -> Any:
    """Draw each named curve, or the mean of several trials with its standard error. Returns Matplotlib's axes."""
    try:
        from matplotlib import pyplot
    except ImportError:
        raise InputError("Plots need Matplotlib: pip install matplotlib") from None
    ax = ax or pyplot.subplots(layout="constrained")[1]
    for name, given in curves.items():
        trials = [given] if isinstance(given, Curve) else given
        errors = np.stack([trial.errors for trial in trials])
        mean, margin = errors.mean(0), errors.std(0) / np.sqrt(max(1, len(trials) - 1))
        (line,) = ax.plot(trials[0].removed, mean, marker=".", label=name)
        ax.fill_between(
            trials[0].removed, mean - margin, mean + margin, color=line.get_color(), alpha=0.15, linewidth=0
        )
    ax.set(xlabel="Rows removed", ylabel=label)
    ax.legend(fontsize="small")
    return ax
