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
    """A model's error after each number of rows is removed.

    Attributes
    ----------
    removed : array of shape (points,)
        The numbers of rows.
    errors : array of shape (points,)
    """

    removed: NDArray[np.int64]
    errors: NDArray[np.float64]


def remaining_rows(values: Any, removed: int, highest_first: bool) -> NDArray[np.intp]:
    """The sorted positions left when that many rows of highest or lowest value are gone. A NaN row always stays."""
    numbers = as_tensor(values, "values").double().cpu().numpy()
    if numbers.ndim != 1 or not 0 <= removed <= min((~np.isnan(numbers)).sum(), len(numbers) - 1):
        raise InputError(f"values must be (n,), with over {removed:,} rows to remove from. Got shape {numbers.shape}.")
    order = np.argsort(-numbers if highest_first else numbers, kind="stable")  # NaN sorts last
    return np.sort(order[removed:])


def removal_curve(
    values: Any, error: Callable[[NDArray[np.intp]], float], removed: Sequence[int], *, highest_first: bool = True
) -> Curve:
    """A model's error as rows are removed in the order of their values.

    Good values make the error rise quickly when the highest go first, and slowly when the lowest do.

    Parameters
    ----------
    values : array of shape (n,)
        Each row's value. A row whose value is NaN is never removed.
    error : callable
        It gets the positions of the remaining rows, fits a model on them, and returns that model's error.
    removed : sequence of int
        The numbers of rows to remove, each below n. `error` is called once for each.
    highest_first : bool
        Whether the rows of highest value go first, or those of lowest.
    """
    subsets = [remaining_rows(values, count, highest_first) for count in removed]
    errors = [float(error(rows)) for rows in subsets]
    return Curve(np.array(removed), np.array(errors))


def plot_curves(curves: Mapping[str, Curve | Sequence[Curve]], ax: Any = None, label: str = "DRGE") -> Any:
    """Draw removal curves with Matplotlib.

    Parameters
    ----------
    curves : mapping
        For each name in the legend, a curve, or several trials with the same `removed`. Those are drawn as their mean,
        in a band of one standard error.
    ax : matplotlib.axes.Axes or None
        Where to draw. By default, in a new figure.
    label : str
        The title of the vertical axis.

    Returns
    -------
    matplotlib.axes.Axes
    """
    from matplotlib import pyplot  # it takes long to import, and only this needs it

    ax = ax or pyplot.subplots(layout="constrained")[1]
    for name, given in curves.items():
        trials = [given] if isinstance(given, Curve) else given
        errors = np.stack([trial.errors for trial in trials])
        removed = trials[0].removed
        mean = errors.mean(0)
        margin = errors.std(0) / np.sqrt(max(1, len(trials) - 1))
        (line,) = ax.plot(removed, mean, marker=".", label=name)
        ax.fill_between(removed, mean - margin, mean + margin, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.set(xlabel="Rows removed", ylabel=label)
    ax.legend(fontsize="small")
    return ax
