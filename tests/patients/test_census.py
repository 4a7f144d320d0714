"""Without ids: which rows count as copies, and which as different patients."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_blobs, make_moons

from drdv_fl.outcomes.labels import label_columns
from drdv_fl.patients import near_rows
from drdv_fl.patients.batches import BatchKeys, read_batches
from drdv_fl.patients.census import Census
from tests import cases


def weights(*data, batch=700):
    batches = list(read_batches(data, BatchKeys(), batch))
    columns = label_columns(batches[0].labels, None, 256)
    census = Census(columns.has_classes)
    for part in batches:
        census.add(part, columns.keys(part.labels))
    found = census.weights()
    return np.concatenate([found.count(part, columns.keys(part.labels)).weights for part in batches])


def one_hot(codes):
    return np.hstack([np.eye(column.max() + 1)[column] for column in codes.T])


def honest_inputs(kind, count, generator):
    normal = generator.normal(size=(count, 20))
    bits = generator.integers(2, size=(count, 8))
    age = (65 + 12 * normal[:, :1]).round()
    match kind:
        case "one column" | "two columns" | "twenty columns":
            return normal[:, : {"one": 1, "two": 2, "twenty": 20}[kind.split()[0]]]
        case "four binary" | "eight binary":
            return bits[:, : 4 if kind == "four binary" else 8] * 1.0
        case "four binary, one-hot":
            return one_hot(bits[:, :4])
        case "age and sex":
            return np.hstack([age, bits[:, :1]])
        case "ward and age":
            return np.hstack([normal[:, :1], one_hot(generator.integers(100, size=(count, 1)))])
        case "rare codes":
            return np.hstack([bits[:, :1], generator.random((count, 40)) < 0.02]) * 1.0
        case "a curve in twenty columns":
            return np.sin(normal[:, :1] * np.linspace(0.5, 2, 20))
        case "heavy tails":
            return np.exp(3 * normal[:, :4])
        case "binary and one small column":
            return np.hstack([bits[:, :4], 0.02 * normal[:, :1]])
        case "labs missing together":
            return np.hstack([age / 12, np.where(bits[:, :1], normal[:, 1:], 0), np.tile(bits[:, :1], 19)])


DISCRETE = ["four binary", "eight binary", "four binary, one-hot", "age and sex", "rare codes"]
CONTINUOUS = ["one column", "two columns", "twenty columns", "ward and age", "a curve in twenty columns", "heavy tails"]
# Without noise in the labels, these cannot be told from a few patients and their copies.
CLUSTERED = ["binary and one small column", "labs missing together"]


@pytest.mark.parametrize("count", [200, 5000])
@pytest.mark.parametrize("kind", DISCRETE + CONTINUOUS + CLUSTERED)
def test_an_honest_table_loses_nothing(kind, count):
    generator = np.random.default_rng(count)
    X = honest_inputs(kind, count, generator)
    risk = (X[:, 0] - X[:, 0].mean()) / X[:, 0].std()
    noisy = risk + generator.normal(size=count)
    labels = {"noisy": noisy > 0, "rare": noisy > np.quantile(noisy, 0.96), "amount": noisy, "days": noisy.round()}
    if kind not in CLUSTERED:
        labels |= {"certain": X[:, 0] > np.quantile(X[:, 0], 0.3), "certain amount": risk}
    counted = {name: weights(X, y).sum() for name, y in labels.items()}
    assert counted == dict.fromkeys(labels, count)


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_blobs(3000, 10, centers=6, cluster_std=0.2, random_state=0),
        lambda: make_moons(3000, noise=0.02, random_state=0),
        lambda: cases.rows(50_000),
    ],
)
def test_tight_classes_and_large_tables_lose_nothing(make):
    assert (weights(*make()) == 1).all()


@pytest.mark.parametrize("task", cases.TASKS)
@pytest.mark.parametrize("jitter", [0, 0.01, 0.05])
@pytest.mark.parametrize("times", [2, 7])
def test_repeated_rows_count_once(task, jitter, times):
    generator = np.random.default_rng(0)
    X, y = cases.rows(400, task=task)
    X = np.hstack([X, generator.normal(size=X.shape)]).repeat(times, 0)
    X += jitter * generator.normal(size=X.shape)
    assert weights(X, y.repeat(times)).sum() == pytest.approx(400, rel=0.03 if jitter else 1e-9)


@pytest.mark.parametrize("jitter", [0, 0.03])
def test_oversampling_one_class_leaves_the_other_whole(jitter):
    X, y = cases.noisy_parties([3000])["a"]
    chosen = np.concatenate([np.flatnonzero(y == 0), np.flatnonzero(y)[:12].repeat(50)])
    X = X[chosen] + jitter * np.random.default_rng(0).normal(size=(len(chosen), 12))
    counted = np.bincount(y[chosen], weights(X, y[chosen]))
    assert counted == pytest.approx([np.sum(y == 0), 12], rel=0.01)


@given(st.lists(st.integers(1, 40), min_size=60, max_size=60), st.integers(50, 300))
def test_each_copy_is_an_equal_part_of_its_patient_whatever_the_order_and_the_batches(times, batch):
    X, y = cases.rows(60, task="regression")
    patients = np.random.default_rng(batch).permutation(np.arange(60).repeat(times))
    assert weights(X[patients], y[patients], batch=batch) == pytest.approx(1 / np.array(times)[patients])


def test_ids_settle_that_equal_rows_are_different_patients():
    X, y = (part.repeat(4, 0) for part in cases.rows(50))
    assert weights(X, y).sum() == 50 and weights(X, y, np.arange(200)).sum() == 200


@given(st.integers(0, 1000))
def test_the_neighbours_in_each_ring_are_those_that_a_loop_finds(seed):
    generator = np.random.default_rng(seed)
    points = torch.from_numpy(generator.integers(-9, 9, (150, 2))).bfloat16()
    labels = generator.integers(3, size=150).astype(np.uint64)
    asked = generator.permutation(150)[:20]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(near_rows, "CHUNK_DISTANCES", 700)
        found = near_rows._neighbours(points, labels, np.ones(150, bool), asked, np.full(20, 99.9))
    for place, row in enumerate(asked):
        squares = np.delete((points.float() - points[row].float()).square().sum(1).numpy(), row)
        same = np.delete(labels == labels[row], row)
        for ring in range(near_rows.RINGS):
            within = squares < 99.9 / 2**ring
            assert tuple(found[:, place, ring]) == ((within & same).sum(), (within & ~same).sum())


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_even_repeats_of_a_coarse_table_count_once(jitter):
    generator = np.random.default_rng(0)
    X = honest_inputs("eight binary", 300, generator)
    y = (X[:, 0] + generator.normal(size=300)).round()
    assert weights(X, y).sum() == 300
    repeated = X.repeat(3, 0) + jitter * generator.normal(size=(900, 8))
    assert weights(repeated, y.repeat(3)).sum() == pytest.approx(300)


def test_notes_from_a_few_templates_are_different_patients_though_their_tokens_have_close_numbers():
    generator = np.random.default_rng(0)
    templates = generator.integers(30_000, size=(8, 20))
    chosen = generator.integers(8, size=200)
    tokens = templates[chosen]
    tokens[:, 3] = 2000 + np.arange(200)
    assert weights(tokens, chosen % 2).sum() == 200
    assert weights(tokens.repeat(3, 0), chosen.repeat(3) % 2).sum() == pytest.approx(200)
