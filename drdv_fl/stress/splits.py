"""Ways to make a consortium from a table: by its own sites, or by a simulated split."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import ALPHA, Split, Task, check_party_count, checked_name
from drdv_fl.numerics.arrays import as_finite
from drdv_fl.outcomes.kinds import encoded_labels, simulated_labels
from drdv_fl.patients.batches import label_array
from drdv_fl.stress.population import Population, Rows, rows_to_bring

SPECIALIST = "specialist"
LATE_JOINER = "late joiner"
CLUSTER_SAMPLE = 20_000  # the most rows that k-means is fitted on


def natural_sites(
    parties: Mapping[str, tuple[Any, Any]], *, max_rows: int | Sequence[int] | None = None, task: Task | None = None
) -> Population:
    """A consortium of real sites. A draw holds out a quarter of each site's rows.

    Parameters
    ----------
    parties : mapping of (X, y)
        By name. X is (rows, ...), and y is (rows,). Float labels are regression, and all others are classes.
    max_rows : int, sequence of int or None
        The most rows that a site brings: one number for all, or one for each.
    task : "survival" or None
        With "survival", y is (rows, 2): the time, and the event as 0 or 1.
    """
    check_party_count(len(parties))
    tables = {name: _checked_table(*rows, f"Party {checked_name(name)!r}", task) for name, rows in parties.items()}
    row_shapes = {X.shape[1:] for X, _ in tables.values()}
    if len(row_shapes) != 1:
        raise InputError("There must be at least one party, and the rows of all must have the same shape.")

    # The labels are encoded together, so that a class has the same number at every site.
    all_labels, classes = encoded_labels(np.concatenate([y for _, y in tables.values()]))
    patients = {}
    start = 0
    for name, (X, _) in tables.items():
        patients[name] = X, all_labels[start : start + len(X)]
        start += len(X)

    limits = np.ravel(len(all_labels) if max_rows is None else max_rows)
    if len(limits) not in (1, len(patients)) or limits.min() < 1:
        raise InputError(f"max_rows must be one positive number, or one for each party. Got {max_rows!r:.80}.")
    wanted = np.resize(limits, len(patients)).tolist()
    return Population(patients, _brought_rows(patients, wanted), classes)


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
    task: Task | None = None,
) -> Population:
    """Deal one table out to simulated hospitals.

    Parameters
    ----------
    X, y : arrays of shape (rows, ...) and (rows,)
        Float labels are regression, and all others are classes.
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
    seed : int
        Fixes which patients each party gets.
    task : "survival" or None
        As in `natural_sites`.
    """
    _check_split(rows, by, alpha, label_noise)
    X, y = _checked_table(X, y, "The table", task)
    y, classes = encoded_labels(y)
    labels = simulated_labels(y, classes)
    special_rows = {name: count for name, count in ((SPECIALIST, specialist), (LATE_JOINER, late_joiner)) if count}
    wanted = [*rows, *special_rows.values()]
    least_table = 4 * (len(rows) + 2)  # four rows for each hospital, the specialist and the late joiner
    if not rows or min(wanted) < 1 or len(y) < least_table:
        raise InputError(f"Cannot deal {len(y):,} rows out to parties of {list(rows)!r:.80} rows.")

    # The specialist and the late joiner take their patients first. All of these are positions in the table.
    generator = np.random.default_rng(seed)
    left = np.arange(len(y))
    special_patients = {}
    for name in special_rows:
        own = labels.speciality(y[left]) if name == SPECIALIST else None
        if own is None:
            middle_cluster = len(rows) // 2
            own = _clusters(X[left], len(rows) + 1, generator) == middle_cluster
        special_patients[name] = left[own]
        left = left[~own]

    if by == "clusters":
        owners = _owners_by_cluster(X[left], rows, generator)
    else:
        owners = _owners_by_label(labels.strata(y[left]), rows, by, alpha, generator)
    hospitals = _hospital_names(len(rows))
    hospital_patients = {name: left[owners == number] for number, name in enumerate(hospitals)}

    positions = hospital_patients | special_patients
    patients = {name: (X[index], y[index]) for name, index in positions.items()}
    return Population(
        patients,
        _brought_rows(patients, wanted),
        classes,
        specialist=SPECIALIST if specialist else None,
        late_joiner=LATE_JOINER if late_joiner else None,
        label_noise=dict(zip(hospitals, label_noise, strict=False)),
    )


def _check_split(rows: Sequence[int], by: Split, alpha: float, label_noise: Sequence[float]) -> None:
    if by not in get_args(Split):
        raise InputError(f"by must be one of {get_args(Split)}, got {by!r}.")
    if not 0.01 <= alpha <= 1000:
        raise InputError(f"alpha must be from 0.01 to 1,000, got {alpha}.")
    if len(label_noise) not in (0, len(rows)) or not all(0 <= part <= 1 for part in label_noise):
        raise InputError(
            f"The label noise must be from 0% to 100%, and be given for each of the {len(rows)} hospitals."
        )
    check_party_count(len(rows))


def _checked_table(X: Any, y: Any, what: str, task: Task | None) -> Rows:
    """Finite float32 inputs with one label a row. An error calls the table `what`."""
    inputs = as_finite(X, f"{what}'s X", "cpu").float().numpy()
    labels = label_array(y)
    shape = (*inputs.shape[:1], 2) if task == "survival" else inputs.shape[:1]
    if inputs.ndim < 2 or labels.shape != shape or pd.isna(labels).any():
        raise InputError(
            f"{what} needs one label, not missing, for each row, or a time and an event with task='survival'. "
            f"Got {inputs.shape} and {labels.shape}."
        )
    return inputs, labels


def _hospital_names(count: int) -> list[str]:
    """Numbered with leading zeros, so that they sort in order."""
    digits = len(str(count))
    return [f"hospital {number:0{digits}}" for number in range(1, count + 1)]


def _brought_rows(patients: Mapping[str, Rows], wanted: Sequence[int]) -> dict[str, int]:
    """How many rows each party brings in a draw, from how many are `wanted` of each in order."""
    brought = {}
    for (name, (_, y)), count in zip(patients.items(), wanted, strict=True):
        brought[name] = rows_to_bring(len(y), count)
    return brought


def _owners_by_cluster(
    X: NDArray[np.float32], rows: Sequence[int], generator: np.random.Generator
) -> NDArray[np.int64]:
    """Each row's hospital, (rows,). Each hospital gets one cluster, and one that brings more gets a larger one."""
    smallest_first = np.argsort(rows)
    return np.asarray(smallest_first[_clusters(X, len(rows), generator)])


def _owners_by_label(
    strata: NDArray[Any], rows: Sequence[int], by: Split, alpha: float, generator: np.random.Generator
) -> NDArray[np.int64]:
    """From each row's stratum to its hospital, or -1 if none takes it. Those that bring more get more patients."""
    distinct = np.unique(strata)
    all_weights = np.array(rows) * _partition_weights(len(distinct), len(rows), by, alpha, generator)
    owners = np.full(len(strata), -1, dtype=np.int64)
    for stratum, weights in zip(distinct, all_weights, strict=True):
        if weights.any():
            members = strata == stratum
            owners[members] = generator.choice(len(rows), members.sum(), p=weights / weights.sum())
    return owners


def _partition_weights(
    classes: int, hospitals: int, by: Split, alpha: float, generator: np.random.Generator
) -> NDArray[np.float64]:
    """How readily each hospital takes each class, (classes, hospitals).

    The two uneven kinds are the Dirichlet and the pathological partitions that Flower's examples use.
    """
    if by == "label-skew":
        return generator.dirichlet(np.full(hospitals, alpha), size=classes)
    if by == "size":
        return np.ones((classes, hospitals))
    # Each round pairs the classes afresh, and is dealt out before the next. With an odd number, one sits it out.
    paired = classes // 2 * 2
    rounds = [generator.permutation(classes)[:paired] for _ in range(hospitals)]
    pairs = np.concatenate(rounds)[: 2 * hospitals].reshape(hospitals, 2)
    indicators = np.eye(classes)[pairs]
    return np.asarray(indicators.sum(1).T)


def _clusters(X: NDArray[np.float32], count: int, generator: np.random.Generator) -> NDArray[np.int64]:
    """Each row's k-means cluster, (rows,), numbered from the smallest."""
    flat = X.reshape(len(X), -1)
    k_means = KMeans(count, random_state=generator.integers(2**31))
    sample = generator.permutation(flat)[:CLUSTER_SAMPLE]
    clusters = k_means.fit(sample).predict(flat)
    sizes = np.bincount(clusters, minlength=count)
    ranks = sizes.argsort().argsort()
    return np.asarray(ranks[clusters])
