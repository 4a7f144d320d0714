import pickle
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import ensemble, linear_model, svm
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from drdv_fl import InputError, Union
from drdv_fl.definitions.errors import PartyError
from drdv_fl.methods.bagged.learners.bag import read_bag
from drdv_fl.methods.bagged.learners.ensemble import Ensemble
from drdv_fl.methods.bagged.party import fitting
from drdv_fl.methods.bagged.party.copies import find_copies
from drdv_fl.methods.bagged.party.in_process import InProcess
from drdv_fl.methods.recipe import Recipe
from tests import cases

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

Bagging = ensemble.BaggingClassifier
MODELS = {
    "forest": ensemble.RandomForestClassifier(5),
    "extra trees": ensemble.ExtraTreesRegressor(5, bootstrap=True),
    "bagged trees": Bagging(n_estimators=5, max_features=3, bootstrap_features=True),
    "logistic": Bagging(make_pipeline(StandardScaler(), linear_model.LogisticRegression()), 4, bootstrap_features=True),
    "votes": Bagging(linear_model.RidgeClassifier(), 4, max_features=3),
    "networks": Bagging(MLPClassifier((7, 4), "tanh", max_iter=5), 3),
    "scaled ridge": make_pipeline(StandardScaler(), ensemble.BaggingRegressor(linear_model.Ridge(), 4)),
}


def fit(model, rows, min_leaf=5):
    """The party's result, and scikit-learn's own fitted model."""
    with pytest.MonkeyPatch.context() as patch:
        made, constrained = [], fitting._constrained
        patch.setattr(fitting, "_constrained", lambda *given: made.append(constrained(*given)) or made[0])
        return InProcess(Recipe(model), cases.SECRET, 20, min_leaf).prepare(lambda: rows), made[0]


@pytest.mark.parametrize("kind", MODELS)
@settings(max_examples=4)
@given(seed=st.integers(0, 999), classes=st.sampled_from([2, 3]))
def test_travelling_learners_predict_as_scikit_learns_do(kind, seed, classes):
    (X, y), other = cases.rows(120, seed), cases.rows(300, seed + 1)[0].astype("f4")
    if "forest" in kind or "trees" in kind:
        X[X > 1.5], other[other < -1] = np.nan, np.nan
    fitted, model = fit(MODELS[kind], (3 * X + 1, y % classes))
    expected = getattr(model, "predict_proba", model.predict)(other).reshape(300, -1)
    np.testing.assert_allclose(Ensemble.from_bytes(fitted.ensemble.to_bytes()).predict(other), expected, atol=1e-4)


def test_own_predictions_use_only_learners_that_saw_neither_the_row_nor_its_copy():
    X, y = cases.rows(80, task="regression")
    fitted, model = fit(ensemble.RandomForestRegressor(30), (np.vstack([X, X + 1e-3]), np.tile(y, 2)))
    mates = find_copies(fitted.table.X, fitted.table.Y, np.arange(160)).mates
    for row in range(80):
        pairs = zip(model.estimators_, model.estimators_samples_, strict=True)
        free = [tree.predict(X[[row]])[0] for tree, bag in pairs if not set(mates[row]) & set(bag)]
        assert row + 80 in mates[row] and fitted.own.predictions[row, 0] == pytest.approx(np.mean(free or y), abs=1e-5)


def repeats(X, y):
    return find_copies(X.astype("f4"), y[:, None] if y.dtype.kind == "f" else y, np.arange(len(y))).repeats


@given(
    seed=st.integers(0, 999), times=st.sampled_from([2, 4, 50]), task=st.sampled_from(["classification", "regression"])
)
def test_repeating_rows_does_not_raise_their_count(seed, times, task):
    X, y = cases.rows(40, seed, task)
    jittered = X.repeat(times, 0) + 0.03 * np.random.default_rng(seed + 1).normal(size=(40 * times, 5))
    assert repeats(X, y) < 1.4 and 0.95 * times <= repeats(jittered, y.repeat(times)) <= 1.4 * times


def test_a_coarse_table_and_a_dense_one_with_clean_labels_hold_few_copies():
    generator = np.random.default_rng(0)
    assert repeats(generator.integers(2, size=(400, 3)), generator.integers(2, size=400)) == 1
    X = generator.normal(size=(2000, 2))
    assert repeats(X, 1 * (X[:, 0] > 0)) < 2


def test_a_class_of_few_patients_is_withheld_however_often_they_are_repeated():
    X, y = cases.rows(60)
    y = np.where(np.arange(60) < 3, 2, y % 2)
    assert fit(MODELS["forest"], (X.repeat(4, 0), y.repeat(4)))[0].table.layout.classes == ("0", "1")


@pytest.mark.parametrize("kind", ["forest", "bagged trees"])
@pytest.mark.parametrize("times", [1, 4])
def test_no_leaf_has_fewer_distinct_rows_than_the_minimum(kind, times):
    X, y = (part.repeat(times, 0) for part in cases.noisy_parties([200])["a"])
    _, model = fit(MODELS[kind], (X, y, np.arange(len(y))), min_leaf=7)
    assert min(tree.tree_.n_node_samples.min() for tree in model.estimators_) >= 7 * times
    assert MODELS["forest"].min_samples_leaf == 1


def test_a_large_forest_is_pruned_to_the_size_limit(monkeypatch):
    monkeypatch.setattr(fitting, "MAX_ENSEMBLE_BYTES", 20_000)
    assert (
        15_000
        < len(fit(ensemble.RandomForestRegressor(5), cases.rows(3000, task="regression"))[0].ensemble.to_bytes())
        < 20_000
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Bagging(KNeighborsClassifier()), "stores its rows"),
        (Bagging(svm.SVC(kernel="linear")), "stores its rows"),
        (Bagging(GaussianNB()), "cannot travel"),
        (Bagging(linear_model.SGDClassifier("modified_huber")), "cannot travel"),
        (make_pipeline(MinMaxScaler(), Bagging(linear_model.LogisticRegression())), "only a StandardScaler"),
        (ensemble.ExtraTreesClassifier(), "bootstrap=True"),
        (ensemble.RandomForestClassifier(max_samples=2), "leaf of [12] rows"),
        (ensemble.RandomForestClassifier(1001), "n_estimators"),
        (ensemble.GradientBoostingClassifier(), "needs a random forest"),
    ],
)
def test_unsafe_models_are_refused(model, message):
    with pytest.raises(PartyError, match=message):
        fit(model, cases.rows(80))


FOREST, NETWORKS = (fit(MODELS[kind], cases.rows(80))[0].ensemble for kind in ("forest", "logistic"))


def altered(field, place, value):
    array = getattr(FOREST.learners, field).copy()
    array[place] = value
    return replace(FOREST, learners=replace(FOREST.learners, **{field: array})).to_bytes()


def chain(depth):
    nodes = np.arange(depth + 1, dtype="i4")
    children, zeros = (nodes + 1).clip(max=depth)[:, None].repeat(2, 1), 0 * nodes
    trees = type(FOREST.learners)(zeros[:1], children, zeros, zeros.astype("f4"), zeros > 0, np.ones((1, 3), "f4"))
    return replace(FOREST, learners=trees).to_bytes()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (altered("children", (0, 1), 10**6), "outside"),
        (altered("children", (1, 1), 0), "or back"),
        (altered("roots", 1, -1), "outside"),
        (altered("columns", 0, 5), "column that does not exist"),
        (altered("values", 0, np.nan), "not finite"),
        (chain(200), "deeper than 128"),
        (pickle.dumps(FOREST), "not an ensemble"),
        (bytes(2**24 + 1), "the limit is"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_received_model_is_checked_before_it_runs(data, message):
    with pytest.raises(InputError, match=message):
        Ensemble.from_bytes(data)


@settings(max_examples=300)
@given(data=st.data(), model=st.sampled_from([FOREST.to_bytes(), NETWORKS.to_bytes()]))
def test_any_change_is_refused_or_runs_to_a_finite_end(data, model):
    changed = bytearray(model)
    for _ in range(2):
        changed[data.draw(st.integers(0, len(model) - 1))] = data.draw(st.integers(0, 255))
    try:
        found = Ensemble.from_bytes(bytes(changed))
    except InputError:
        return
    assert np.isfinite(found.predict(np.ones((3, found.layout.inputs), "f4"))).all()


def test_a_union_is_stored_and_read_back(tmp_path):
    union, X = Union({"a": FOREST, "b": NETWORKS}), cases.rows(9)[0].astype("f4")
    union.save(tmp_path / "union")
    np.testing.assert_allclose(
        Union.load(tmp_path / "union").predict_proba(X), (FOREST.predict(X) + NETWORKS.predict(X)) / 2, atol=1e-6
    )
    with pytest.raises(InputError, match="rows of 5 values"):
        union.predict(X[:, :4])
    with pytest.raises(InputError, match="as a union"):
        Union.load(__file__)


def test_a_class_weight_reaches_the_class_that_it_names():
    X, y = cases.rows(200)
    fitted, _ = fit(
        ensemble.RandomForestClassifier(20, class_weight={2: 1, 10: 1, 9: 2.5}), (X, np.array([2, 9, 10])[y])
    )
    assert (Union({"a": fitted.ensemble}).predict(X) == 9).mean() > (y == 1).mean() + 0.02


@pytest.mark.parametrize("model", [ensemble.RandomForestClassifier(3), ensemble.BaggingClassifier(n_estimators=3)])
def test_scikit_learn_still_has_the_private_names_that_a_bag_is_read_by(model):
    X, y = cases.rows(50)
    samples = read_bag(model.fit(X, y), 50).samples
    assert isinstance(samples, Iterator) and all(map(np.array_equal, samples, model.estimators_samples_))
    with pytest.raises(InputError, match="fitted on 50 rows"):
        read_bag(model, 60)
