"""The demo's consortium."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from drdv_fl.simulation.consortium import Consortium

SIZES = {"Hospital A": 160, "Hospital B": 130, "Hospital C": 120, "Hospital D": 99, "Hospital E": 60}
SPOILED = "Hospital C"


def demo_consortium(seed: int) -> Consortium:
    """scikit-learn's breast cancer set, dealt at random to simulated hospitals, one with shuffled labels."""
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X).astype(np.float32)
    generator = np.random.default_rng(seed)
    ends = np.cumsum(list(SIZES.values()))
    dealt = np.split(generator.permutation(len(y)), ends[:-1])
    parties = {name: (X[rows], y[rows]) for name, rows in zip(SIZES, dealt, strict=True)}
    spoiled_X, true_y = parties[SPOILED]
    parties[SPOILED] = spoiled_X, generator.permutation(true_y)
    notes = [
        "Data: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, as shipped by scikit-learn.",
        f"The {len(SIZES)} hospitals are simulated: the patients were dealt to them at random.",
        f"The labels of {SPOILED} were shuffled on purpose.",
    ]
    return Consortium(parties, classes=2, notes=notes)
