"""Ways to make a consortium from a table: by its own sites, or by a simulated split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import ALPHA, MAX_OUTPUTS, Split, check_party_count, checked_name
from drdv_fl.numerics.arrays import as_finite
from drdv_fl.stress.population import Population, Rows, rows_to_bring

SPECIALIST, LATE_JOINER = "specialist", "late joiner"
LABEL_BINS = 5
CLUSTER_SAMPLE = 20_000


def natural_sites(parties: Mapping[str, tuple[Any, Any]], *, max_rows: int | Sequence[int] | None = None) -> Population:
    """A consortium of real sites, each given as `(X, y)`. A draw holds out a quarter of each site's rows.

    `max_rows` limits what a site brings: one number for all, or one for each.
    """
    check_party_count(len(parties))
    tables = [_table(*rows, f"Party {checked_name(name)!r}") for name, rows in parties.items()]
    if len({X.shape[1:] for X, _ in tables}) != 1:
        raise InputError("There must be at least one party, and the rows of all must have the same shape.")
    labels, classes = _coded(np.concatenate([y for _, y in tables]))
    ends = np.cumsum([len(y) for _, y in tables])
    patients = {name: (X, y) for name, (X, _), y in zip(parties, tables, np.split(labels, ends), strict=False)}
    wanted = np.ravel(len(labels) if max_rows is None else max_rows)
    if len(wanted) not in (1, len(patients)) or wanted.min() < 1:
        raise InputError(f"max_rows must be one positive number, or one for each party. Got {max_rows!r:.80}.")
    return _population(patients, np.resize(wanted, len(patients)).tolist(), classes)


def split_table(
    X: Any,
    y: Any,
    rows: Sequence[int],
    *,
    by: Split = "size",
    alpha: float = ALPHA,
    label_noise: Sequence[float] = (),
    specialist: int = 0,
    late_joiner: int = 0,
    seed: int = 0,
) -> Population:
    """Deal one table out to simulated hospitals.

    Parameters
    ----------
    rows : sequence of int
        How many rows each hospital brings, if its part of the table has that many to spare.
    by : "size", "label-skew", "two-classes" or "clusters"
        At random; each class in uneven parts; two classes to each hospital; or by k-means on the inputs. In
        regression, each fifth of the labels stands for a class.
    alpha : float
        The Dirichlet concentration of "label-skew". A lower one gives more uneven parts.
    label_noise : sequence of float
        For each hospital in `rows`, the part of the labels that it brings which are shuffled, from 0 to 1.
    specialist : int
        The rows of one more party, which alone holds a fifth of the classes or, with under three, a cluster.
    late_joiner : int
        The rows of one more party, which alone holds a cluster and is absent at first.
    """
    if by not in get_args(Split):
        raise InputError(f"by must be one of {get_args(Split)}, got {by!r}.")
    if not 0.01 <= alpha <= 1000:
        raise InputError(f"alpha must be from 0.01 to 1,000, got {alpha}.")
    if len(label_noise) not in (0, len(rows)) or not all(0 <= part <= 1 for part in label_noise):
        raise InputError(
            f"The label noise must be from 0% to 100%, and be given for each of the {len(rows)} hospitals."
        )
    check_party_count(len(rows))
    X, y = _table(X, y, "The table")
    y, classes = _coded(y)
    extras = {name: count for name, count in ((SPECIALIST, specialist), (LATE_JOINER, late_joiner)) if count}
    names = [f"hospital {number:0{len(str(len(rows)))}}" for number in range(1, len(rows) + 1)]
    if not rows or min(*rows, *extras.values(), len(y) // (4 * len(rows) + 8)) < 1:
        raise InputError(f"Cannot deal {len(y):,} rows out to parties of {list(rows)!r:.80} rows.")

    generator, left, parts = np.random.default_rng(seed), np.arange(len(y)), {}
    for name in extras:
        if name == SPECIALIST and classes and classes > 2:
            own = y[left] >= classes - max(1, classes // 5)
        else:
            own = _clusters(X[left], len(rows) + 1, generator) == len(rows) // 2
        parts[name], left = left[own], left[~own]
    owner = _owners(X[left], y[left], np.array(rows), by, alpha, generator)
    parts = {name: left[owner == position] for position, name in enumerate(names)} | parts
    patients = {name: (X[index], y[index]) for name, index in parts.items()}
    return replace(
        _population(patients, [*rows, *extras.values()], classes),
        specialist=SPECIALIST if specialist else None,
        late_joiner=LATE_JOINER if late_joiner else None,
        label_noise=dict(zip(names, label_noise, strict=False)),
    )


def _population(patients: dict[str, Rows], wanted: list[int], classes: int | None) -> Population:
    rows = {name: rows_to_bring(len(y), count) for (name, (_, y)), count in zip(patients.items(), wanted, strict=True)}
    return Population(patients, rows, classes)


def _owners(
    X: NDArray[np.float32],
    y: NDArray[Any],
    rows: NDArray[np.int64],
    by: Split,
    alpha: float,
    generator: np.random.Generator,
) -> NDArray[np.int64]:
    """Each row's hospital. Those that bring more get more patients, and a row that none gets has -1."""
    if by == "clusters":
        return np.asarray(rows.argsort()[_clusters(X, len(rows), generator)])
    groups = pd.qcut(y, LABEL_BINS, labels=False, duplicates="drop") if y.dtype.kind == "f" else y
    names = np.unique(groups)
    owner = np.full(len(y), -1, dtype=np.int64)
    for group, weights in zip(names, rows * _appetites(len(names), len(rows), by, alpha, generator), strict=True):
        if weights.any():
            owner[groups == group] = generator.choice(len(rows), (groups == group).sum(), p=weights / weights.sum())
    return owner


def _appetites(
    classes: int, hospitals: int, by: Split, alpha: float, generator: np.random.Generator
) -> NDArray[np.float64]:
    """How readily each hospital takes each class, (classes, hospitals).

    The two uneven kinds are the Dirichlet and the pathological partitions that Flower's examples use.
    """
    if by == "label-skew":
        return generator.dirichlet(np.full(hospitals, alpha), size=classes)
    if by == "size":
        return np.ones((classes, hospitals))
    # Every class is dealt once before any is dealt again, and the rounds pair the classes differently.
    rounds = [generator.permutation(classes)[: classes // 2 * 2] for _ in range(hospitals)]
    pairs = np.concatenate(rounds)[: 2 * hospitals].reshape(hospitals, 2)
    return np.asarray(np.eye(classes)[pairs].sum(1).T)


def _clusters(X: NDArray[np.float32], count: int, generator: np.random.Generator) -> NDArray[np.int64]:
    """Each row's k-means cluster, numbered from the smallest."""
    flat = X.reshape(len(X), -1)
    means = KMeans(count, random_state=generator.integers(2**31)).fit(generator.permutation(flat)[:CLUSTER_SAMPLE])
    found = means.predict(flat)
    return np.asarray(np.bincount(found, minlength=count).argsort().argsort()[found])


def _table(X: Any, y: Any, what: str) -> Rows:
    inputs, labels = as_finite(X, f"{what}'s X", "cpu").float().numpy(), np.asarray(y)
    if inputs.ndim < 2 or labels.shape != inputs.shape[:1] or pd.isna(labels).any():
        raise InputError(f"{what} needs one label, not missing, for each row. Got {inputs.shape} and {labels.shape}.")
    return inputs, labels


def _coded(y: NDArray[Any]) -> tuple[NDArray[Any], int | None]:
    """Floats as they are, and any other labels as classes numbered from 0, with their count."""
    if y.dtype.kind == "f":
        return y.astype(np.float64), None
    names, codes = np.unique(y, return_inverse=True)
    if not 2 <= len(names) <= MAX_OUTPUTS:
        raise InputError(f"There must be 2 to {MAX_OUTPUTS} classes, got {len(names):,}. For regression, pass floats.")
    return codes, len(names)
