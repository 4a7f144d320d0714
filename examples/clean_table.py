"""Clean a table with Data-OOB: find the rows whose labels were flipped, drop them, and train again.

It flips a tenth of the labels of scikit-learn's breast cancer set, by Wolberg, Street and Mangasarian.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier

import drdv_fl

FLIPPED = 0.1
TRIALS = 5


def trial(seed: int) -> list[float]:
    X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=seed)
    flipped = np.random.default_rng(seed).permutation(len(y)) < FLIPPED * len(y)
    y = y ^ flipped

    values = drdv_fl.data_oob(RandomForestClassifier(200, random_state=seed).fit(X, y), X, y)
    suspects, kept = np.split(np.argsort(values), [flipped.sum()])

    tree = DecisionTreeClassifier(random_state=seed)
    return [flipped[suspects].mean(), *(tree.fit(X[rows], y[rows]).score(X_test, y_test) for rows in (..., kept))]


if __name__ == "__main__":
    found, before, after = np.mean([trial(seed) for seed in range(TRIALS)], axis=0)
    print(f"Of the tenth of the rows with the lowest values, {found:.0%} had been flipped.")
    print(f"Dropping them takes a decision tree's test accuracy from {before:.1%} to {after:.1%}.")
