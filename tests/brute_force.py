"""The slow, obvious twins of the library's fast paths, in float64 on raw rows."""

import copy
from itertools import combinations
from math import comb

import numpy as np
import torch
from scipy.optimize import minimize

from drdv_fl.features.sketch import Sketch
from drdv_fl.randomness import seeded
from tests.cases import FEATURES, SECRET


def gradients(model, X):
    """Each trainable parameter's gradient of the first output, one row at a time."""
    model = copy.deepcopy(model).eval()
    trainable = {name: p for name, p in model.named_parameters() if p.requires_grad}
    found = {name: [] for name in trainable}
    for row in torch.as_tensor(X):
        model.zero_grad()
        model(row[None].clone()).flatten()[0].backward()
        for name, p in trainable.items():
            found[name].append(torch.zeros_like(p).flatten() if p.grad is None else p.grad.to_dense().flatten().clone())
    return {name: torch.stack(values) for name, values in found.items()}


def ntk(model, X):
    jacobian = torch.cat(list(gradients(model, X).values()), dim=1)
    return jacobian @ jacobian.T


def sketch(model, X, size, key):
    """Each entry of each gradient, added to its bucket."""
    found = gradients(model, X)
    hashes = Sketch({name: p for name, p in model.named_parameters() if name in found}, size, key)._hashes
    features = torch.zeros(len(X), size, dtype=torch.float64)
    for name, gradient in found.items():
        (row_buckets, row_signs), (buckets, signs) = hashes[name].axes
        features.index_add_(
            1, (row_buckets[:, None] + buckets).flatten() % size, gradient.double() * row_signs.outer(signs).flatten()
        )
    return features


def raw_features(factory, X):
    """The unblinded features [Phi | 1] of a rehearsal with seed 0."""
    with seeded(SECRET.seed("weights")):
        model = factory()
    phi = sketch(model, X, FEATURES, SECRET.key("sketch"))
    return np.column_stack([phi.numpy(), np.ones(len(X))])


def raw_consortium(factory, parties):
    """Each party's features and labels, as the rule prepares them."""
    labels = {
        name: ((y - y.mean()) / y.std())[:, None] if y.dtype.kind == "f" else np.eye(3)[y]
        for name, (_, y) in parties.items()
    }
    mean = np.vstack(list(labels.values())).mean(0)
    return {name: (raw_features(factory, X), labels[name] - mean) for name, (X, _) in parties.items()}


def pooled(raw, names):
    return tuple(np.vstack([raw[name][part] for name in names]) for part in (0, 1))


def dual_weights(K, Y, ridge, kept):
    """Kernel ridge fitted to the rows `kept`, with weight zero on the others."""
    alpha = np.zeros_like(Y)
    alpha[kept] = np.linalg.solve(K[np.ix_(kept, kept)] + ridge * np.eye(len(kept)), Y[kept])
    return alpha


def refit_deviation(K, Y, ridge, left_out):
    """The paper's definition: refit without the rows, and take the RKHS norm of the change."""
    everyone = np.arange(len(K))
    delta = dual_weights(K, Y, ridge, everyone) - dual_weights(K, Y, ridge, np.setdiff1d(everyone, left_out))
    return np.sqrt(np.trace(delta.T @ K @ delta))


def leading_axes(raw, count):
    """The features on the leading singular vectors, centred, of total variance 1, and a constant."""
    F, _ = pooled(raw, raw)
    median = np.median([len(Y) for _, Y in raw.values()])
    voted = np.vstack([own * min(1, median / len(own)) ** 0.5 for own, _ in raw.values()])
    axes = np.linalg.svd(voted, full_matrices=False)[2][:count].T
    mean, spread = (F @ axes).mean(0), np.sqrt((F @ axes).var(0).sum())
    return {name: (np.column_stack([(F @ axes - mean) / spread, F[:, -1]]), Y) for name, (F, Y) in raw.items()}


def held_out_loss(raw, coalition, judge, ridge):
    """The mean squared loss on the judge, with generalised cross-validation if it is a member."""
    own, labels = raw[judge]
    if not coalition:
        return np.square(labels).sum(1).mean()
    F, Y = pooled(raw, coalition)
    reach = own @ np.linalg.inv(F.T @ F + ridge * np.eye(F.shape[1]))
    leverage = (reach * own).sum(1).mean() if judge in coalition else 0
    return np.square(reach @ F.T @ Y - labels).sum(1).mean() / (1 - leverage) ** 2


def worth(raw, coalition, ridge):
    losses = np.array(
        [min(held_out_loss(raw, coalition, judge, ridge), held_out_loss(raw, (), judge, 0)) for judge in raw]
    )
    return -worst_case_weights(losses, 0.25) @ losses


def shapley(worth, players, player):
    others = [other for other in players if other != player]
    return sum(
        (worth((*group, player)) - worth(group)) / comb(len(others), size) / len(players)
        for size in range(len(players))
        for group in combinations(others, size)
    )


def data_oob(members, y, score):
    """The definition, one row and one learner at a time. A member is a sample and a function of a row's position."""
    scores = [
        [score(y[row], predict(row)) for sample, predict in members if row not in sample] for row in range(len(y))
    ]
    return np.array([np.mean(found) if found else np.nan for found in scores])


def worst_case_weights(losses, epsilon):
    """The primal DRGE problem, given to a general solver."""
    n = len(losses)
    constraints = [
        {"type": "eq", "fun": lambda q: q.sum() - 1, "jac": lambda q: np.ones(n)},
        {"type": "ineq", "fun": lambda q: epsilon - np.mean((n * q - 1) ** 2), "jac": lambda q: -2 * (n * q - 1)},
    ]
    direction = (losses - losses.mean()) / (np.ptp(losses) or 1)
    return minimize(
        lambda q: -q @ direction,
        np.full(n, 1 / n),
        jac=lambda q: -direction,
        bounds=[(0, 1)] * n,
        constraints=constraints,
        method="SLSQP",
        options={"ftol": 1e-13, "maxiter": 1000},
    ).x
