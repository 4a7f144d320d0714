"""The models for tables, where the user names none. Each imports only its own library."""

from typing import TYPE_CHECKING, Any

from drdv_fl.definitions.limits import MIN_LEAF_ROWS

if TYPE_CHECKING:
    from torch import nn

HIDDEN = 128
TREES = 100
THREADS_FROM_ROWS = 2000
MAX_BAG_ROWS = 50_000


def network(inputs: int, outputs: int) -> "nn.Module":
    from torch import nn

    return nn.Sequential(
        nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs)
    )


def forest(classes: bool, rows: int = 0) -> Any:
    """`rows` is the most that it will be fitted on."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    model = RandomForestClassifier(TREES) if classes else RandomForestRegressor(TREES, max_features=1 / 3)
    bag = MAX_BAG_ROWS / rows if rows > MAX_BAG_ROWS else None
    return model.set_params(
        min_samples_leaf=MIN_LEAF_ROWS, max_samples=bag, n_jobs=-1 if rows > THREADS_FROM_ROWS else 1
    )
