import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import drdv_fl
from tests import brute_force, cases

X, Y = cases.rows(60, task="regression")
K = drdv_fl.RBF(2)(X)


def error(rows, K=K, Y=Y):
    return np.square(K @ brute_force.dual_weights(K, Y, 0.01, list(rows)) - Y).mean()


def test_each_next_row_most_lowers_the_error_on_all_rows():
    chosen = []
    for _ in range(12):
        chosen.append(min(set(range(60)) - set(chosen), key=lambda row: error([*chosen, row])))
    assert drdv_fl.select_rows(K, Y, 0.01, 0.2).tolist() == chosen


def test_for_a_network_each_next_row_best_matches_the_second_moments():
    rows = np.column_stack([X / np.sqrt(np.square(X).sum(1).mean()), Y / np.sqrt(np.square(Y).mean())])
    squares = drdv_fl.row_deviation(drdv_fl.LinearKernel(), X, Y) ** 2
    chosen = []
    weights = (1 / 60 + squares / squares.sum()) / 2
    for count in range(1, 13):

        def gap(row, count=count):
            some = rows[[*chosen, row]]
            return np.linalg.norm(some.T @ some / count - rows.T * weights @ rows)

        chosen.append(min(set(range(60)) - set(chosen), key=gap))
    assert drdv_fl.select_rows(X @ X.T, Y, None, 12).tolist() == chosen


@pytest.mark.parametrize("ridge", [None, 0, 0.01])
def test_every_row_is_chosen_once_even_with_repeats(ridge):
    rows, y = (np.concatenate([part] * 2) for part in cases.rows(130, task="regression"))
    assert sorted(drdv_fl.select_rows(drdv_fl.RBF(2)(rows), y, ridge, 1.0)) == list(range(260))


def test_a_removal_curve_drops_rows_in_the_order_of_their_values():
    import matplotlib

    matplotlib.use("agg")
    values = [3, np.nan, 1, 2]
    curves = {
        name: drdv_fl.removal_curve(values, lambda rows: sum(10**row for row in rows), [0, 1, 3], highest_first=first)
        for name, first in {"high": True, "low": False}.items()
    }
    assert [line.get_ydata().tolist() for line in drdv_fl.plot_curves(curves).lines] == [
        [1111, 1110, 10],
        [1111, 1011, 10],
    ]
    with pytest.raises(drdv_fl.InputError, match="rows to remove"):
        drdv_fl.removal_curve(values, len, [4])


@given(seed=st.integers(0, 999), epsilon=st.sampled_from([0, 0.3, 4]))
def test_the_worst_weights_equal_a_solvers(seed, epsilon):
    losses = np.random.default_rng(seed).exponential(size=12)
    weights = drdv_fl.drge_weights(losses, epsilon)
    assert weights == pytest.approx(brute_force.worst_case_weights(losses, epsilon), abs=1e-4)
    assert weights @ losses == pytest.approx(drdv_fl.drge(losses, epsilon))


def test_the_worst_cluster_is_found():
    centres = np.arange(60) % 3
    assert drdv_fl.worst_cluster_loss(centres + Y, X + 100 * centres[:, None], 3) == pytest.approx(2 + Y[2::3].mean())
