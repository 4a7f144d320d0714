"""The slow, obvious twins of the library's fast paths, in float64 on raw rows."""

import copy
from itertools import combinations
from math import comb

import numpy as np
import torch
from scipy.integrate import quad_vec
from scipy.optimize import minimize

from drdv_fl.features.drawing import drawn_network
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.sketch import Sketch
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
    model = drawn_network(factory, SECRET.key("weights"), Inputs.of(X[:2]), torch.device("cpu"))
    phi = sketch(model, X, FEATURES, SECRET.key("sketch"))
    return np.column_stack([phi.numpy(), np.ones(len(X))])


def prepared_rows(factory, parties, axes=FEATURES):
    """Each party's features on the leading principal axes, and its labels, centred and scaled as the manual says."""
    features = {name: raw_features(factory, X)[:, :-1] for name, (X, _) in parties.items()}
    everyone = np.vstack(list(features.values()))
    leading = np.linalg.svd(everyone - everyone.mean(0), full_matrices=False)[2][:axes].T
    labels = np.concatenate([y for _, y in parties.values()])
    classes = 0 if labels.dtype.kind == "f" else labels.max() + 1

    def prepared(F, y):
        if classes > 2:
            frequencies = np.bincount(labels) / len(labels)
            return F - everyone.mean(0), (np.eye(classes)[y] - frequencies) / frequencies ** (1 / 8)
        Y = np.eye(2)[y] if classes else y[:, None]
        return (F - F.mean(0)) * (y.std() if classes else 1), (Y - Y.mean(0)) / Y.std(0)

    rows = {name: prepared(features[name], y) for name, (_, y) in parties.items()}
    return {name: (F @ leading, Y) for name, (F, Y) in rows.items()}


def losses_at(raw, ridge, fractions):
    """Each judge's loss with Mallows' Cp, refitted on rows that weigh their party's one of `fractions`."""
    F, Y = pooled(raw, raw)
    owner = np.repeat(np.arange(len(raw)), [len(own) for own, _ in raw.values()])
    rows = np.bincount(owner)

    def fit(weights):
        reach = F @ np.linalg.inv(F.T @ (weights[:, None] * F) + ridge * np.eye(F.shape[1]))
        errors = np.square(reach @ (F.T @ (weights[:, None] * Y)) - Y).sum(1)
        return np.bincount(owner, errors), np.bincount(owner, weights * (reach * F).sum(1))

    errors, leverage = fit(np.ones(len(F)))
    noise = errors / (rows - leverage)
    errors, leverage = fit(np.asarray(fractions)[owner])
    return (errors + 2 * noise * leverage) / rows


def robust_error(raw, ridge):
    """The DRGE of the judges' remaining losses, as a function of the fraction of its data that each party brings."""
    rows = np.array([len(F) for F, _ in raw.values()])
    base = rows / rows.sum()
    final = losses_at(raw, ridge, np.ones(len(raw)))
    reducible = base @ (losses_at(raw, ridge, np.zeros(len(raw))) - final)

    def error(fractions):
        remaining = losses_at(raw, ridge, fractions) - final
        mean = base @ remaining
        return mean + 0.25**0.5 * np.sqrt(base @ np.square(remaining - mean) + reducible**2)

    return error


def aumann_shapley(error, players):
    """How fast each player lowers `error`, by finite differences, integrated adaptively along the diagonal."""

    def falls(log_t):
        t = np.exp(log_t)
        return np.array([error(t * (1 - step)) - error(t * (1 + step)) for step in 1e-4 * np.eye(players)]) / 2e-4

    return quad_vec(falls, -20, 0, epsabs=1e-7, epsrel=1e-5)[0]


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
