import tracemalloc
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from drdv_fl import Bag, InputError, data_oob
from tests import brute_force, cases

X, CLASSES = cases.rows(40)
VALUES = cases.rows(40, task="regression")[1]
LABELS = {"0 to 2": CLASSES, "1 and 2": 1 + (CLASSES > 0), "-1 and 1": np.where(CLASSES > 0, 1, -1)}
LABELS |= {"text": np.array(["stroke", "mild", "none"])[CLASSES], "bools": CLASSES > 0}
CLASSIFIERS = {
    "forest": ensemble.RandomForestClassifier,
    "balanced forest": lambda n, **x: ensemble.RandomForestClassifier(n, class_weight="balanced", max_samples=20, **x),
    "extra trees": lambda n, **x: ensemble.ExtraTreesClassifier(n, bootstrap=True, **x),
    "some features": lambda n, **x: ensemble.BaggingClassifier(None, n, max_features=0.6, **x),
    "drawn features": lambda n, **x: ensemble.BaggingClassifier(LogisticRegression(), n, bootstrap_features=True, **x),
    "pasted neighbours": lambda n, **x: ensemble.BaggingClassifier(
        KNeighborsClassifier(1), n, bootstrap=False, max_samples=3, **x
    ),
}


def by_definition(model, X, y, score=None):
    features = getattr(model, "estimators_features_", None)
    classes = getattr(model, "classes_", None)

    def member(position):
        def predict(row):
            found = model.estimators_[position].predict(X[[row]][:, features[position] if features else slice(None)])[0]
            if classes is None:
                return found
            return [c[int(x)] for c, x in zip(classes, found, strict=True)] if np.ndim(found) else classes[int(found)]

        return model.estimators_samples_[position], predict

    usual = (lambda a, b: -np.mean((a - b) ** 2)) if classes is None else (lambda a, b: np.mean(a == b))
    return brute_force.data_oob(list(map(member, range(len(model.estimators_)))), y, score or usual)


@pytest.mark.parametrize("kind", CLASSIFIERS)
@settings(max_examples=8)
@given(seed=st.integers(0, 999), labels=st.sampled_from(sorted(LABELS)), learners=st.integers(1, 5))
def test_classes_equal_the_definition(kind, seed, labels, learners):
    y = LABELS[labels]
    model = CLASSIFIERS[kind](learners, random_state=seed).fit(X, y)
    values, counts = data_oob(model, X, y, return_counts=True)
    np.testing.assert_allclose(values, by_definition(model, X, y))
    assert counts.tolist() == [sum(row not in bag for bag in model.estimators_samples_) for row in range(len(y))]
    assert (np.isnan(values) == (counts == 0)).all()


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ensemble.RandomForestRegressor(5), VALUES),
        (ensemble.RandomForestRegressor(5), CLASSES),
        (ensemble.ExtraTreesRegressor(5, bootstrap=True), np.column_stack([VALUES, X[:, 4]])),
        (ensemble.BaggingRegressor(Ridge(), 5, max_features=2), VALUES),
        (ensemble.RandomForestClassifier(5), np.column_stack([CLASSES + 5, X[:, 4] > 0])),
    ],
)
def test_values_and_several_outputs_equal_the_definition(model, y):
    model.set_params(random_state=0).fit(X, y)
    np.testing.assert_allclose(data_oob(model, X, y), by_definition(model, X, y))


def test_a_score_of_ones_own_sees_the_real_labels():
    model = ensemble.RandomForestClassifier(9, random_state=0).fit(X, LABELS["text"])
    y = LABELS["text"]

    def score(truth, predicted):
        return -5.0 * ((truth == "stroke") & (predicted != "stroke"))

    np.testing.assert_allclose(data_oob(model, X, y, score=score), by_definition(model, X, y, score))


def test_gaps_frames_sparse_rows_and_threads_change_nothing(monkeypatch):
    frame = pd.DataFrame(np.where(X > 1.5, np.nan, X), columns=list("abcde"), index=range(100, 140))
    model = ensemble.RandomForestClassifier(9, random_state=0).fit(frame, CLASSES)
    expected = by_definition(model, frame.to_numpy(), CLASSES)
    monkeypatch.setattr("drdv_fl.rows.oob.THREADS_FROM_ROWS", 1)
    np.testing.assert_allclose(data_oob(model, frame.iloc[:, ::-1], pd.Series(CLASSES, frame.index)), expected)
    model.fit(sparse.coo_matrix(X), CLASSES)
    np.testing.assert_allclose(data_oob(model, sparse.coo_matrix(X), CLASSES), by_definition(model, X, CLASSES))


def test_a_pipeline_prepares_the_rows_first():
    frame = pd.DataFrame({"age": X[:, 0], "ward": np.resize(["a", "b", "c"], 40)})
    steps = make_column_transformer((OneHotEncoder(), ["ward"]), remainder=StandardScaler())
    model = make_pipeline(steps, ensemble.BaggingRegressor(Ridge(), 6, random_state=0)).fit(frame, VALUES)
    np.testing.assert_allclose(data_oob(model, frame, VALUES), by_definition(model[-1], steps.transform(frame), VALUES))


@pytest.mark.parametrize("columns", [1.0, 0.6])
def test_an_isolation_forests_values_give_its_anomaly_score_on_rows_that_no_tree_saw(columns):
    rows = np.vstack([cases.rows(300)[0], np.full(5, 9)])
    model = ensemble.IsolationForest(n_estimators=20, max_samples=16, max_features=columns, random_state=0).fit(rows)
    values, counts = data_oob(model, rows, return_counts=True)
    assert values.argmin() == 300 and (counts == 20).sum() > 50
    np.testing.assert_allclose(2 ** -values[counts == 20], -model.score_samples(rows[counts == 20]))


@pytest.mark.parametrize(
    ("outputs", "y", "decide"),
    [
        (3, CLASSES, lambda out: out.argmax()),
        (3, LABELS["text"], lambda out: ["mild", "none", "stroke"][out.argmax()]),
        (1, CLASSES > 0, lambda out: out[0] > 0),
        (1, VALUES, lambda out: out[0]),
    ],
)
def test_torch_networks_run_in_evaluation_mode_and_stay_as_they_were(outputs, y, decide):
    nets = [torch.nn.Sequential(torch.nn.Dropout(), cases.net(outputs)).double() for _ in range(4)]
    samples = np.random.default_rng(0).integers(40, size=(4, 40))
    members = [
        (bag, lambda row, net=net: decide(net[1](torch.tensor(X[row])).detach().numpy()))
        for bag, net in zip(samples, nets, strict=True)
    ]
    expected = brute_force.data_oob(members, y, lambda a, b: -((a - b) ** 2) if y is VALUES else a == b)
    for model in (Bag(nets, samples), SimpleNamespace(estimators_=nets, estimators_samples_=samples)):
        np.testing.assert_allclose(data_oob(model, torch.tensor(X), y), expected)
    assert all(net.training for net in nets)


FOREST = ensemble.RandomForestClassifier(3, random_state=0).fit(X, CLASSES)


@pytest.mark.parametrize(
    ("model", "rows", "y", "message"),
    [
        (ensemble.ExtraTreesClassifier(3).fit(X, CLASSES), X, CLASSES, "No row is out of bag.*bootstrap=True"),
        (FOREST, X[:30], CLASSES[:30], "fitted on 40 rows, but got 30"),
        (FOREST, np.vstack([X, X]), np.tile(CLASSES, 2), "fitted on 40 rows, but got 80"),
        (FOREST, X[:, :4], CLASSES, "fitted on 5 columns"),
        (FOREST, X, CLASSES[:30], "labels of the 40 rows"),
        (FOREST, X, None, "labels of the 40 rows"),
        (FOREST, X, CLASSES + 1, "not fitted on"),
        (ensemble.RandomForestClassifier(), X, CLASSES, "not fitted"),
        (ensemble.GradientBoostingRegressor(n_estimators=2).fit(X, VALUES), X, VALUES, "no bagged model"),
        (Bag([np.sin], [[40]]), X, VALUES, "another length"),
        (Bag([np.sin], [[0]]), X, VALUES, "predicts shape"),
        (Bag([np.sin, np.cos], [[0]]), X[:, 0], VALUES, "samples of only 1"),
    ],
)
def test_bad_input_names_its_cause(model, rows, y, message):
    with pytest.raises(InputError, match=message):
        data_oob(model, rows, y)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (ensemble.RandomForestClassifier(3), LABELS["text"]),
        (ensemble.BaggingClassifier(None, 3, max_features=0.6), CLASSES),
        (ensemble.ExtraTreesRegressor(3, bootstrap=True), VALUES),
        (ensemble.RandomForestRegressor(3, min_samples_leaf=2, criterion="absolute_error"), VALUES),
    ],
)
@settings(max_examples=5)
@given(seed=st.integers(0, 999))
def test_reordered_rows_or_labels_are_refused_and_weighted_ones_are_not(model, y, seed):
    generator = np.random.default_rng(seed)
    X, y, order = cases.rows(200)[0], np.resize(y, 200), generator.permutation(200)
    model.set_params(random_state=seed).fit(X, y, sample_weight=generator.integers(3, size=200))
    np.testing.assert_allclose(data_oob(model, X, y), by_definition(model, X, y))
    model.fit(X, y)
    with pytest.raises(InputError, match=r"X does not hold .* order"):
        data_oob(model, X[order], y[order])
    with pytest.raises(InputError, match=r"y does not hold .* order"):
        data_oob(model, X, y[order])


def test_a_pipeline_whose_fit_saw_other_values_is_refused_with_the_cause():
    class Jittering(StandardScaler):
        def fit_transform(self, X, y=None):
            return super().fit_transform(X) + np.random.default_rng(0).normal(size=X.shape)

    wards = np.resize(np.arange(8), (40, 1))
    for step in (TargetEncoder(), Jittering()):
        model = make_pipeline(step, ensemble.RandomForestRegressor(5, random_state=0)).fit(wards, VALUES)
        with pytest.raises(InputError, match="other values in the fit"):
            data_oob(model, wards, VALUES)


def test_memory_does_not_grow_with_the_learners():
    rows, y = cases.rows(4000)
    peaks = []
    for learners in (5, 200):
        model = ensemble.RandomForestClassifier(learners, max_depth=1).fit(rows, y)
        tracemalloc.start()
        data_oob(model, rows, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
