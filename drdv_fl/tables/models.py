"""The models for tables, where the user names none. Each imports only its own library."""

from typing import TYPE_CHECKING, Any

from drdv_fl.definitions.limits import MIN_LEAF_ROWS

if TYPE_CHECKING:
    from torch import nn

HIDDEN = 128  # units in each of the two hidden layers
TREES = 100
THREADS_FROM_ROWS = 2000  # a forest on more rows than this is fitted on all cores
MAX_BAG_ROWS = 50_000  # the most rows that are drawn for one tree


def network(inputs: int, outputs: int) -> "nn.Module":
    """A new ReLU network with two hidden layers, from (rows, inputs) to (rows, outputs)."""
    from torch import nn

    return nn.Sequential(
        nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs)
    )


def forest(classes: bool, rows: int = 0) -> Any:
    """An unfitted scikit-learn random forest.

    Parameters
    ----------
    classes : bool
        True for a classifier, and False for a regressor.
    rows : int
        The most rows that it will be fitted on, if that is known. It sets the threads and the size of a bootstrap.
    """
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    model = RandomForestClassifier(TREES) if classes else RandomForestRegressor(TREES, max_features=1 / 3)
    bag_fraction = MAX_BAG_ROWS / rows if rows > MAX_BAG_ROWS else None
    jobs = -1 if rows > THREADS_FROM_ROWS else 1
    return model.set_params(min_samples_leaf=MIN_LEAF_ROWS, max_samples=bag_fraction, n_jobs=jobs)
