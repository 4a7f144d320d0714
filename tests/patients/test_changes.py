"""The rule against two replies about nearly the same patients."""

import numpy as np
import pytest

from drdv_fl import Schema
from drdv_fl.methods.bagged.party.table import read_rows
from drdv_fl.patients.batches import BatchKeys
from drdv_fl.patients.changes import RowCounts, few_changed
from tests import cases


def logged(data):
    counts = RowCounts(b"a site's own key")
    read_rows(lambda: data, BatchKeys(), "classification", cases.SECRET, "", 20, counts)
    return counts.arrays()


def declines(before, now):
    return bool(few_changed(logged(now), logged(before), 20))


def scaled(X, y):
    return (X - X.mean(0)) / X.std(0), y


@pytest.mark.parametrize("count", [100, 20_000])
@pytest.mark.parametrize(("removed", "expected"), [(1, True), (5, True), (20, False)])
def test_a_refitted_scaler_does_not_hide_a_small_change(count, removed, expected):
    X, y = cases.rows(count)
    assert declines(scaled(X, y), scaled(X[removed:], y[removed:])) == expected


def test_another_encoding_of_the_same_patients_or_of_many_new_ones_is_no_small_change():
    X, y = cases.rows(1000)
    other_X, other_y = cases.rows(100, seed=1)
    assert not declines((X, y), (2 * X + 1, y))
    assert not declines((X, y), scaled(np.vstack([X[99:], other_X]), np.append(y[99:], other_y)))
    assert not declines((X, y), scaled(X, np.append((y[:100] + 1) % 3, y[100:])))


@pytest.mark.parametrize("columns", [2, 5])
def test_a_new_cohort_of_about_the_same_size_is_no_small_change(columns):
    cohorts = [cases.rows(60 + seed % 3, seed, "two classes") for seed in range(12)]
    arrays = [logged((X[:, :columns], y)) for X, y in cohorts]
    assert not any(few_changed(now, before, 20) for now in arrays for before in arrays)


def test_one_patient_with_many_rows_is_a_small_change():
    X, y = cases.rows(3000)
    ids = np.arange(3000) // 30
    assert declines((X, y, ids), (X[30:], y[30:], ids[30:] + 500))
    assert not declines((X, y, ids), (X[600:], y[600:], ids[600:]))


def test_oversampling_does_not_hide_a_small_change():
    X, y = cases.rows(100)
    assert declines((X, y), (X[1:].repeat(3, 0), y[1:].repeat(3)))


AGE = {"mean": 60, "scale": 10}
FEATURES = {"age": AGE, "blood pressure": {"mean": 130, "scale": 15}}


@pytest.mark.parametrize(
    "edited",
    [
        FEATURES | {"age": {"mean": 61, "scale": 12}},
        FEATURES | {"blood pressure": {"mean": 128, "scale": 15, "gaps": False}},
        FEATURES | {"smoker": {"categories": ["yes", "no"]}},
        {"age": AGE},
    ],
)
def test_an_edited_schema_does_not_hide_a_small_change(edited):
    def read(features, table):
        return Schema(target={"name": "outcome", "classes": ["died", "lived"]}, features=features).read(table)

    table = cases.table()
    assert declines(read(FEATURES, table), read(edited, table[1:]))
    assert not declines(read(FEATURES, table), read(edited, table))
    assert not declines(read(FEATURES, table), read(edited, table[40:]))
