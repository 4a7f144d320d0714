import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from drdv_fl import value_parties
from tests import cases

PARTIES = cases.noisy_parties()


def value(parties, features=cases.FEATURES):
    return value_parties(cases.wide_net, parties, features=features)


def joined(first, second):
    return tuple(map(np.concatenate, zip(first, second, strict=True)))


@pytest.mark.parametrize("rows", [40, 400])
def test_copied_rows_flag_both_parties_and_earn_nothing(rows):
    X, y = PARTIES["c"]
    honest, v = value(PARTIES), value(PARTIES | {"a": joined(PARTIES["a"], (X[:rows].astype(float), y[:rows]))})
    assert v.status == {"a": "overlap", "b": "ok", "c": "overlap", "d": "ok", "e": "ok"}
    assert v.overlaps["a"]["c"] == v.overlaps["c"]["a"] == pytest.approx(rows, abs=12)
    assert v.shares["a"] < honest.shares["a"] and v.shares["c"] > 0
    assert sum(v.shares.values()) + v.held["a"] + v.held["c"] == pytest.approx(1)


def test_a_jittered_copy_is_found_by_its_label_noise():
    X, y = PARTIES["c"]
    jittered = X + 0.05 * np.random.default_rng(0).standard_normal(X.shape, dtype="f4")
    v = value(PARTIES | {"a": joined(PARTIES["a"], (jittered, y))}, 1024)
    assert [name for name, held in v.held.items() if held] == ["a", "c"]
    assert v.shares["a"] < value(PARTIES, 1024).shares["a"]


@settings(max_examples=20)
@given(seed=st.integers(0, 999), distinct=st.sampled_from([4, 30, 300, 3000]))
def test_rows_that_match_by_chance_flag_nobody(seed, distinct):
    generator = np.random.default_rng(seed)
    kinds, weights = generator.normal(size=(distinct, 12)), generator.dirichlet(np.full(distinct, 0.5))
    inputs = {str(size): kinds[generator.choice(distinct, size, p=weights)] for size in (30, 100, 500, 3000)}
    v = value({name: (X, X[:, 0] + generator.normal(size=len(X))) for name, X in inputs.items()}, 256)
    assert not any(v.overlaps.values()) and not any(v.held.values())


@pytest.mark.parametrize(("times", "jitter"), [(2, 0), (4, 0), (4, 0.05), (7, 0)])
def test_repeats_that_a_site_passes_off_as_patients_have_their_excess_held(times, jitter):
    X, y = (part.repeat(times, axis=0) for part in PARTIES["b"])
    X = X + jitter * np.random.default_rng(0).normal(size=X.shape)
    v = value(PARTIES | {"b": (X, y, np.arange(len(y)))}, 1024)
    assert v.status == dict.fromkeys("acde", "ok") | {"b": "repeated-rows"}
    assert v.shares["b"] <= 1.05 * value(PARTIES, 1024).shares["b"] and v.held["b"] > 0
    assert all(v.counted_rows[name] == v.rows[name] and not v.held[name] for name in "acde")


def test_a_large_party_of_distinct_rows_is_counted_in_full():
    v = value(cases.noisy_parties((45_000, 1000, 1000, 1000, 1000)), 256)
    assert set(v.status.values()) == {"ok"} and v.shares["a"] == pytest.approx(45 / 49, abs=0.015)


@given(seed=st.integers(0, 999), batch_size=st.integers(7, 70))
def test_a_tally_counts_equal_rows_and_leaves_out_the_withheld(seed, batch_size):
    X, y = cases.rows(60, seed)
    kept = np.bincount(y)[y] >= 5
    X, y = X[kept], y[kept]
    rare = X[:2] + 1, np.array([7, 7])
    settings = {"task": "classification", "batch_size": batch_size}
    tally = cases.summary(joined(rare, (X, y)), **settings).tally
    assert (cases.summary((X[::-1], y[::-1])).tally == tally).all()
    twice = joined((X, y), (X, y))
    assert (cases.summary(twice, **settings).tally == tally).all()
    assert (cases.summary((*twice, np.arange(2 * len(y))), **settings).tally == 2 * tally).all()
    assert abs(cases.summary((X, y), period="next").tally @ tally) < 4
