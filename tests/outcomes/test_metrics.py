import numpy as np
import pytest
from sklearn import metrics

from drdv_fl.outcomes.kinds import simulated_labels
from drdv_fl.simulation.comparison import _interval


def sample(kind, count, seed):
    """Estimates, labels, and the number of classes."""
    generator = np.random.default_rng(seed)
    scores = generator.normal(size=(count, 3))
    noisy = scores + generator.normal(size=(count, 3))
    onset, end = np.exp(-noisy[:, 0]), generator.exponential(2, count)
    return {
        "AUC": (scores[:, :2].round(1), (noisy[:, 1] > 1) * 1, 2),
        "balanced accuracy": (scores, (noisy + np.array([1, 0, 0])).argmax(1), 3),
        "RMSE": (scores[:, :1], noisy[:, 0], None),
        "concordance": (scores[:, :1], np.column_stack([np.minimum(onset, end), onset < end]), None),
    }[kind]


def measured(kind, count, seed):
    estimates, y, classes = sample(kind, count, seed)
    labels = simulated_labels(y, classes)
    assert labels.metric == kind
    return labels.measure(estimates, y)


@pytest.mark.parametrize(
    ("kind", "reference"),
    [
        ("AUC", lambda estimates, y: metrics.roc_auc_score(y, estimates[:, 1])),
        ("balanced accuracy", lambda estimates, y: metrics.balanced_accuracy_score(y, estimates.argmax(1))),
        ("RMSE", lambda estimates, y: metrics.root_mean_squared_error(y, estimates)),
    ],
)
def test_each_metric_is_scikit_learns(kind, reference):
    assert measured(kind, 200, 0).value == pytest.approx(reference(*sample(kind, 200, 0)[:2]))


@pytest.mark.parametrize("kind", ["AUC", "balanced accuracy", "RMSE", "concordance"])
@pytest.mark.parametrize("count", [30, 200])
def test_intervals_cover_the_true_figure(kind, count):
    truth = np.mean([measured(kind, 1000, seed).value for seed in range(1000, 1010)])
    intervals = [_interval(figure) for seed in range(200) if (figure := measured(kind, count, seed))]
    assert 0.9 <= np.mean([low <= truth <= high for _, low, high in intervals]) <= (1 if count < 100 else 0.99)


@pytest.mark.parametrize("kind", ["AUC", "balanced accuracy", "RMSE", "concordance"])
def test_a_few_patients_give_no_figure(kind):
    assert measured(kind, 3, 0) is None
