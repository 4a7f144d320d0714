"""Times and events, held against scikit-survival."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import nelson_aalen_estimator
from sksurv.util import Surv

from drdv_fl import ConsortiumError, natural_sites, stress_test, value_parties
from drdv_fl.definitions.errors import PartyError
from drdv_fl.methods.gradients.summary import pack
from drdv_fl.outcomes.cox import partial_losses
from drdv_fl.outcomes.metrics import concordance
from drdv_fl.outcomes.survival import martingale_residuals
from tests import cases

MODELS = {"gradients": lambda: cases.net(1), "bagged": RandomForestRegressor(30, max_features=0.4)}


def patients(count, seed=0, follow_up=2.0):
    """Times are rounded, so many are tied and some are 0."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(count, cases.INPUTS))
    onset, end = generator.exponential(np.exp(-X[:, 0] - X[:, 1] / 2)), generator.exponential(follow_up, count)
    return X, np.column_stack([np.minimum(onset, end).round(1), onset <= end])


def value(model, parties):
    return value_parties(MODELS[model], parties, task="survival", features=cases.FEATURES)


@given(st.integers(0, 999), st.integers(30, 200))
def test_residuals_and_concordance_are_those_of_scikit_survival(seed, count):
    X, y = patients(count, seed)
    times, events = y[:, 0], y[:, 1] > 0
    steps, hazard = nelson_aalen_estimator(events, times)
    assert martingale_residuals(y) == pytest.approx(events - hazard[steps.searchsorted(times)])
    risks = X[:, 0].round(1)
    assert concordance(risks, times, events).value == pytest.approx(concordance_index_censored(events, times, risks)[0])


def test_the_cox_loss_is_least_at_scikit_survivals_fit_and_its_score_is_in_the_residuals():
    X, y = patients(300)
    fit = CoxPHSurvivalAnalysis(tol=1e-13).fit(X, Surv.from_arrays(y[:, 1] > 0, y[:, 0])).coef_

    def slope(weights):
        weights = torch.tensor(weights, requires_grad=True)
        partial_losses(torch.tensor(X) @ weights, torch.tensor(np.column_stack([y, np.zeros(300)]))).sum().backward()
        return weights.grad.numpy()

    assert slope(fit) == pytest.approx(0, abs=1e-4)
    assert -slope(0 * fit) == pytest.approx(X.T @ martingale_residuals(y))


def test_a_patient_is_compared_only_with_those_of_its_own_site():
    X, y = patients(90)
    risks, sites = torch.tensor(X[:, 0]), np.arange(90) % 3
    together = partial_losses(risks, torch.tensor(np.column_stack([y, sites])))
    for site in range(3):
        alone = partial_losses(risks[site::3] + site, torch.tensor(np.column_stack([y, 0 * sites])[site::3]))
        torch.testing.assert_close(together[site::3], alone)


@pytest.mark.parametrize("model", MODELS)
def test_pay_follows_events_and_a_site_without_any_is_told_why(model):
    parties = {"long": patients(500, 0, 5), "short": patients(500, 1, 0.25), "half": patients(250, 2, 5)}
    X, y = patients(500, 3)
    few = np.column_stack([y[:, 0], np.arange(500) < 4])
    valuation = value(model, parties | {"none": (X, y * [1, 0]), "few": (X, few)})
    events = {name: y[:, 1].sum() for name, (_, y) in parties.items()}
    for name, count in events.items():
        assert valuation.information[name] == pytest.approx(count, rel=0.12)
        assert valuation.shares[name] == pytest.approx(count / sum(events.values()), rel=0.25)
    assert valuation.status["none"] == valuation.status["few"] == "too-few-events" and not valuation.absent
    assert "Pay follows events" in valuation.reasons["none"] and valuation.shares["none"] == 0


@pytest.mark.parametrize("model", MODELS)
def test_the_payout_targets_hold(model):
    sites = natural_sites({name: patients(500, seed) for seed, name in enumerate("abcd")}, task="survival")
    behaviours = ["shuffle", "flip", "withhold", "pose", "invent", "free-ride"]
    result = stress_test(MODELS[model], sites, behaviours=behaviours, draws=1, features=cases.FEATURES)
    ratios = {name: payoff.ratio for name, payoff in result.outcomes.items()}
    assert max(ratios["shuffle"], ratios["flip"]) < 0.15 and ratios["withhold"] < 0.7
    assert ratios["pose"] == pytest.approx(1, abs=0.1) and result.reseeding[0] < 0.02


def test_the_unit_of_time_the_form_of_the_labels_and_repeats_change_nothing():
    X, y = patients(100)
    expected = cases.summary((X, y), task="survival").gram()
    again = np.append(np.arange(100), np.arange(30).repeat(4))
    for data in [
        (X, y * [365, 1]),
        (X, Surv.from_arrays(y[:, 1] > 0, y[:, 0])),
        (X[again], y[again]),
        (X[again], y[again], again),
        torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(y)),
    ]:
        torch.testing.assert_close(cases.summary(data, task="survival", batch_size=17).gram(), expected)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("order", [1, -1])
def test_times_and_events_without_the_task_get_a_message(model, order):
    parties = {name: (X, y[:, ::order]) for name, (X, y) in {"a": patients(50), "b": patients(50, 1)}.items()}
    with pytest.raises(ConsortiumError, match="task='survival'"):
        value_parties(MODELS[model], parties)
    assert set(value_parties(MODELS[model], parties, task="regression", features=32).rows.values()) == {50}


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda y: y[:, ::-1], "second label"), (lambda y: y - [1, 0], "negative"), (lambda y: y[:, 0], "two numbers")],
)
def test_labels_that_are_no_times_and_events_are_refused(change, message):
    X, y = patients(50)
    with pytest.raises(PartyError, match=message):
        cases.summary((X, change(y)), task="survival")


def test_a_classifier_cannot_take_survival():
    with pytest.raises(ConsortiumError, match="bagged regressor"):
        value_parties(RandomForestClassifier(), {"a": patients(50), "b": patients(50, 1)}, task="survival")


def test_the_server_refuses_inflated_residuals_and_another_task():
    summaries = {name: cases.summary(patients(100, seed), task="survival") for seed, name in enumerate("abc")}
    scale = torch.ones(summaries["a"].width).index_fill(0, torch.tensor(-1), 3)
    inflated = replace(summaries["a"], packed=pack(summaries["a"].gram() * scale.outer(scale)))
    other = cases.summary(cases.rows(100, task="regression"))
    status = cases.score(summaries | {"a": inflated, "d": other}).status
    assert (status["a"], status["d"]) == ("impossible", "mismatch")
