"""Tests of membership that a server could run. `python -m tests.site.membership` prints the figures.

The attacker has the network's code, each candidate's row, and the whole population that the class was drawn from.
"""

import numpy as np
import torch
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale

from drdv_fl.identity.secret import Secret
from drdv_fl.methods.gradients.party.blinding import blind
from drdv_fl.tables.models import network
from tests import cases

ROWS = 100


def aucs(class_rows, trials, knows_weights=False, blinded=True, features=256):
    """How well each test tells a small class's patients from others of that class who are not in the summary.

    A server must draw weights and a sketch of its own. With `knows_weights` it lacks only the rotation.
    """
    X, y = load_breast_cancer(return_X_y=True)
    generator, scores = np.random.default_rng(class_rows), []
    for trial in range(trials):
        if trial % 50 == 0:
            secret = Secret.for_rehearsal(trial)
            guess = secret if knows_weights else Secret.for_rehearsal(trial + 1)
            F, known = (cases.row_features(scale(X), s, lambda: network(30, 2), features) for s in (secret, guess))
        inside, outside = generator.permutation(np.flatnonzero(y == 0))[: 2 * class_rows].reshape(2, -1)
        rows = np.append(inside, generator.permutation(np.flatnonzero(y == 1))[: ROWS - class_rows])
        block = torch.from_numpy(np.column_stack([F[rows], np.ones(ROWS), y[rows] == 0]))
        seen = blind(block.T @ block, features, secret.key("blinding")) if blinded else block.T @ block
        scores.append(
            _scores(
                seen.numpy(), known[np.append(inside, outside)], known[y == 0], known[y == 1], class_rows, knows_weights
            )
        )
    member = np.tile(np.repeat([1, 0], class_rows), trials)
    return {name: roc_auc_score(member, np.concatenate([s[name] for s in scores])) for name in scores[0]}


def _scores(seen, candidates, population, rest, class_rows, knows_weights):
    d = candidates.shape[1]
    values, axes = np.linalg.eigh(seen[:d, :d])
    values, axes, class_sum = values[-ROWS:], axes[:, -ROWS:], seen[:d, -1]
    mean, inside = population.mean(0), candidates @ axes
    others = np.linalg.norm(seen[:d, d] - class_sum) / (ROWS - class_rows)
    rescale = 1 if knows_weights else np.linalg.norm(rest.mean(0)) / others
    return {
        # A member's features lie in the span of the matrix.
        "span": np.square(inside).sum(1) / np.square(candidates).sum(1),
        # The fit of the class's indicator is 1 on its members.
        "class sum": -abs(inside / values @ (axes.T @ class_sum) - 1),
        # No rotation changes the length of the class's sum, and a patient far along the mean lengthens it. Other
        # weights have another scale, which the rest of the rows show.
        "length": (np.linalg.norm(class_sum) / class_rows * rescale - np.linalg.norm(mean))
        * ((candidates - mean) @ mean),
    }


if __name__ == "__main__":
    for class_rows in (5, 10, 20):
        for name, settings in {"server": (), "with the weights": (True,), "and no blinding": (True, False)}.items():
            found = aucs(class_rows, 20_000 // class_rows, *settings)
            print(class_rows, name, {test: round(auc, 3) for test, auc in found.items()}, flush=True)
