"""XGBoost, and forests that weigh or resample their rows."""

import numpy as np
import pytest
import xgboost
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.ensemble import RandomForestClassifier

from drdv_fl import ConsortiumError, InputError, data_oob, value_bagged, value_parties
from drdv_fl.methods.bagged.learners.ensemble import Ensemble
from drdv_fl.methods.bagged.party.boosting import FOLDS, fit_boosters
from drdv_fl.methods.bagged.party.table import read_rows
from drdv_fl.patients.batches import BatchKeys
from tests import cases

SETTINGS = {"n_estimators": 8, "max_depth": 3, "n_jobs": 1}


@pytest.mark.parametrize("task", cases.TASKS)
def test_the_trees_predict_what_xgboost_does_and_no_leaf_is_small(task, monkeypatch):
    X, y = cases.rows(200, task=task)
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X.round(1))  # gaps, and ties with the splits
    table = read_rows(lambda: (X, y), BatchKeys(), task.replace("two classes", "classification"), cases.SECRET, "", 20)
    boosters = []
    train = xgboost.train
    monkeypatch.setattr(xgboost, "train", lambda *args: boosters.append(train(*args)) or boosters[-1])
    folds = np.arange(200) % FOLDS
    trees, missed = fit_boosters(SETTINGS | {"subsample": 0.1}, table, folds, 7, 0)
    ensemble = Ensemble.from_bytes(Ensemble(trees, table.layout).to_bytes())
    for fold, booster in enumerate(boosters):
        expected = booster.inplace_predict(table.X).reshape(200, -1)
        columns = slice(-expected.shape[1], None)
        expected = expected + table.Y[folds != fold].mean(0)[columns]
        found = ensemble.predict(table.X, np.tile(missed == fold, (200, 1)))[:, columns]
        assert found == pytest.approx(expected if task == "regression" else expected.clip(0, 1), abs=1e-5)
        reached = booster.predict(xgboost.DMatrix(table.X[folds != fold]), pred_leaf=True).reshape(160, -1)
        assert min(np.unique(leaves, return_counts=True)[1].min() for leaves in reached.T) >= 7


@pytest.mark.parametrize("model", [xgboost.XGBClassifier(**SETTINGS), SETTINGS | {"objective": "binary:logistic"}])
def test_boosters_value_parties_out_of_bag(model):
    parties = cases.noisy_parties((300, 600, 300, 300))
    X, y = parties["d"]
    valuation, union = value_bagged(model, parties | {"d": xgboost.DMatrix(X, np.roll(y, 1))})
    assert valuation.shares["d"] == 0 and valuation.shares["b"] == pytest.approx(0.4, abs=0.06)
    assert (union.predict(X) == y).mean() > 0.68 and union.predict_proba(X).sum(1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"objective": "rank:ndcg"}, "objective 'rank:ndcg'"),
        (BalancedRandomForestClassifier(5), "copies of one patient"),
    ],
)
def test_what_cannot_travel_is_refused_with_the_cause(model, cause):
    with pytest.raises(InputError, match=cause):
        value_parties(model, cases.parties())


X, NOISE = cases.rows(1000)[0], np.random.default_rng(1).normal(size=1000)
RARE = X[:, 0] + NOISE > 3


@pytest.mark.parametrize("weights", [{"class_weight": "balanced"}, {"sample_weight": 1 + 50 * RARE}])
def test_weights_that_put_a_class_in_every_bag_are_named(weights):
    forest = RandomForestClassifier(20, class_weight=weights.get("class_weight"), random_state=0)
    forest.fit(X, RARE, weights.get("sample_weight"))
    if any(len(np.setdiff1d(np.flatnonzero(RARE), bag)) for bag in forest.estimators_samples_):
        pytest.skip("this scikit-learn does not draw its bags by the weights")
    with pytest.raises(InputError, match="balanced_subsample"):
        data_oob(forest, X, RARE)
    with pytest.raises(ConsortiumError, match="balanced_subsample"):
        value_parties(RandomForestClassifier(9, class_weight="balanced"), dict.fromkeys("ab", (X, RARE)))
    assert not np.isnan(data_oob(forest.set_params(class_weight="balanced_subsample").fit(X, RARE), X, RARE)).any()


def test_a_balanced_forest_is_judged_on_the_rows_that_its_samplers_missed():
    forest = BalancedRandomForestClassifier(20, random_state=0).fit(X, RARE)
    missed = np.array([~np.isin(np.arange(1000), sampler.sample_indices_) for sampler in forest.samplers_])
    right = np.array([tree.predict(X) == RARE for tree in forest.estimators_])
    assert data_oob(forest, X, RARE) == pytest.approx((right & missed).sum(0) / missed.sum(0))


def test_a_warm_start_is_accepted_only_on_the_same_rows():
    y = NOISE > 0
    forest = RandomForestClassifier(4, warm_start=True, random_state=0).fit(X[:900], y[:900])
    assert np.nanmean(data_oob(forest.set_params(n_estimators=8).fit(X[:900], y[:900]), X[:900], y[:900])) < 0.56
    forest.set_params(n_estimators=12).fit(X[100:], y[100:])
    for rows in (slice(900), slice(100, None)):
        with pytest.raises(InputError, match="warm_start"):
            data_oob(forest, X[rows], y[rows])
