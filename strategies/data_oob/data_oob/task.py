"""The model and the data. Replace both with your own."""

import numpy as np
from flwr.app import Context
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier

model = RandomForestClassifier(n_estimators=100)


def load_data(context: Context) -> tuple[np.ndarray, np.ndarray]:
    """The rows of one simulated hospital: a random part of scikit-learn's breast cancer set."""
    X, y = load_breast_cancer(return_X_y=True)
    parts = np.array_split(np.random.default_rng(0).permutation(len(y)), int(context.node_config["num-partitions"]))
    rows = parts[int(context.node_config["partition-id"])]
    return X[rows], y[rows]
