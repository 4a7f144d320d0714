"""What every kind of outcome must do, for a site, for the server, for the rule and for a simulation."""

import importlib
import pkgutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from drdv_fl import outcomes
from drdv_fl.definitions.errors import PartyError
from drdv_fl.definitions.limits import MIN_CLASS_ROWS
from drdv_fl.methods.gradients.server.borders import Borders
from drdv_fl.outcomes.kinds import encoded_labels, outcome_for, reply_labels, simulated_labels
from drdv_fl.outcomes.labels import label_columns, label_matrix
from drdv_fl.outcomes.many_classes import ManyClasses
from drdv_fl.outcomes.positions import Positions
from drdv_fl.outcomes.regression import Regression
from drdv_fl.outcomes.survival import Survival
from drdv_fl.outcomes.two_classes import TwoClasses
from tests import cases

# For each outcome, the task under which `cases` makes rows of it.
TASKS = {Regression: "regression", TwoClasses: "two classes", ManyClasses: "classification"}


@pytest.fixture(scope="module", params=TASKS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def parties(kind):
    return list(cases.parties(task=TASKS[kind]).values())


@pytest.fixture(scope="module")
def y(parties):
    return parties[0][1]


@pytest.fixture(scope="module")
def simulated(y):
    _, classes = encoded_labels(y)
    return simulated_labels(y, classes)


@pytest.fixture(scope="module")
def summaries(parties):
    return [cases.summary(rows) for rows in parties]


@pytest.fixture(scope="module")
def labels(summaries):
    return Borders.of(summaries, torch.device("cpu")).labels


def test_every_outcome_is_held_to_this_contract():
    found = set()
    for module in pkgutil.iter_modules(outcomes.__path__, "drdv_fl.outcomes."):
        members = vars(importlib.import_module(module.name)).values()
        found.update(member for member in members if isinstance(member, type) and hasattr(member, "own_means"))
    assert found == {*TASKS, Survival, Positions}  # those two have files of their own


@pytest.mark.parametrize("batch_rows", [1, 7, 60])
def test_a_site_encodes_each_row_once_with_its_own_label_whatever_the_batches(y, simulated, batch_rows):
    columns = label_columns(y[:batch_rows], simulated.task, simulated.outputs)
    found = torch.zeros(len(y), simulated.outputs, dtype=torch.float64)
    for batch in torch.arange(len(y)).split(batch_rows):
        values = columns.add(y[batch.numpy()], np.ones(len(batch)))
        found[batch, : values.shape[1]] += values
    _, kept = columns.finish()
    assert found[:, kept].equal(label_matrix(y, simulated.task))
    assert columns.rare() == {}


def test_a_site_never_sends_a_label_that_only_a_few_rows_have(y, simulated):
    few = MIN_CLASS_ROWS - 1
    rare = np.where(np.arange(len(y)) < few, y.max(), y.min())
    try:
        summary = cases.summary((cases.rows(len(y))[0], rare), task=simulated.task)
    except PartyError as error:
        assert error.flag == "too-few-cases"
    else:
        assert summary.gram()[cases.FEATURES, cases.FEATURES] == len(y) - few
        assert simulated.withheld_rows(rare, np.ones(len(y))) == few


def test_the_server_finds_honest_labels_possible_and_recovers_their_variances(y, simulated, summaries):
    reply = reply_labels(summaries[0])
    Y = label_matrix(y, simulated.task).numpy()
    total_variance = Y.var(0).sum()
    assert reply.possible_sums(summaries[0].gram()[cases.FEATURES :, cases.FEATURES :], torch.tensor(False))
    assert reply.possible_moments(Y.mean(0), total_variance)
    assert reply.variances(Y.mean(0), total_variance**0.5) == pytest.approx(Y.var(0))


def test_the_server_finds_doubled_labels_possible_only_if_they_have_a_unit(y, simulated, summaries):
    reply = reply_labels(summaries[0])
    doubled = 2 * label_matrix(y, simulated.task).numpy()
    block = torch.from_numpy(np.column_stack([np.ones(len(y)), doubled]))
    assert bool(reply.possible_sums(block.T @ block, torch.tensor(True))) == simulated.has_unit
    assert reply.possible_moments(doubled.mean(0), doubled.var(0).sum()) == simulated.has_unit
    assert reply.has_unit == simulated.has_unit


def test_replies_of_one_outcome_match_and_one_of_another_does_not(summaries):
    signatures = {reply_labels(summary).signature for summary in summaries}
    other = replace(summaries[0], classes=None, outputs=7)
    assert len(signatures) == 1
    assert reply_labels(other).signature not in signatures


def test_the_rule_gets_the_outcome_and_a_usable_figure_for_each_party(kind, labels):
    outcome = outcome_for(labels)
    assert type(outcome) is kind
    expected = torch.ones_like(labels.rows)
    separation = torch.ones_like(labels.pooled_means)
    positive = [outcome.information(labels), outcome.feature_scales(labels), outcome.coverage(labels)]
    others = [outcome.information_error(labels), outcome.top_ups(labels, expected, separation)]
    for figures in positive + others:
        assert figures.shape == labels.rows.shape
        assert figures.isfinite().all() and (figures >= 0).all()
    assert torch.stack(positive).all()
    assert not outcome.lacks_cases(labels).any()


def test_twice_the_patients_carry_twice_the_information(labels):
    outcome = outcome_for(labels)
    doubled = replace(labels, rows=2 * labels.rows)
    torch.testing.assert_close(outcome.information(doubled), 2 * outcome.information(labels))


def test_the_label_directions_span_a_partys_scaled_labels_and_nothing_else(y, simulated, labels):
    outcome = outcome_for(labels)
    scaled = label_matrix(y, simulated.task) * outcome.label_scales(labels)[0]
    centred = scaled - scaled.mean(0)
    projector = torch.linalg.pinv(centred, rtol=1e-9) @ centred
    torch.testing.assert_close(outcome.label_directions(labels)[0], projector)


def test_training_lowers_the_loss_until_the_labels_are_predicted(y, simulated):
    training = simulated.training(y)
    targets = training.targets(y)
    output = torch.zeros(len(y), simulated.outputs, requires_grad=True)
    for _ in range(50):
        (gradient,) = torch.autograd.grad(training.loss(output, targets), output)
        output = output - len(y) / 4 * gradient
    predictions = training.predictions(output.detach())
    assert predictions.shape == targets.shape
    assert training.labels(predictions) == pytest.approx(y, abs=1e-5)


def test_flipped_labels_are_valid_and_disagree_with_the_true_ones(y, simulated):
    flipped = simulated.flipped(y)
    training = simulated.training(y)
    true_targets = training.targets(y)
    centred = true_targets - true_targets.mean(0)
    assert flipped.dtype == y.dtype
    assert (centred * training.targets(flipped)).sum() < 0


def test_a_simulated_split_has_several_strata_and_leaves_others_more_than_one_label(y, simulated):
    strata = simulated.strata(y)
    assert strata.shape == y.shape and 2 <= len(set(strata)) <= 5
    speciality = simulated.speciality(y)
    others = y if speciality is None else y[~speciality]
    assert len(set(others)) >= 2
