import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from drdv_fl import InputError, model_deviation
from tests import brute_force


@given(seed=st.integers(0, 999), n=st.integers(2, 20), outputs=st.integers(1, 3), ridge=st.sampled_from([0, 0.01, 5]))
def test_row_deviation_equals_the_refit_formula(seed, n, outputs, ridge):
    generator = np.random.default_rng(seed)
    F, Y = generator.normal(size=(n, 30)), generator.normal(size=(n, outputs))
    expected = [brute_force.refit_deviation(F @ F.T, Y, ridge, [row]) for row in range(n)]
    np.testing.assert_allclose(model_deviation(F @ F.T, Y, ridge), expected, rtol=1e-6)


@pytest.mark.parametrize("ridge", [1e-6, 1e-3, 1e12])
def test_it_keeps_its_digits_with_repeated_rows_and_extreme_ridges(ridge):
    generator = np.random.default_rng(0)
    F, y = np.repeat(generator.normal(size=(10, 4)), 2, axis=0), generator.normal(size=20)

    def weights(rows):
        return np.linalg.solve(F[rows].T @ F[rows] + ridge * np.eye(4), F[rows].T @ y[rows])

    expected = [np.linalg.norm(weights(np.arange(20)) - weights(np.arange(20) != row)) for row in range(20)]
    np.testing.assert_allclose(model_deviation(F @ F.T, y, ridge), expected, rtol=1e-6)


def test_a_tensor_gives_a_tensor():
    torch.testing.assert_close(model_deviation(torch.eye(2), [2, -4], 1), torch.tensor([1.0, 2.0]).double())


@pytest.mark.parametrize(
    ("K", "ridge", "message"),
    [
        (np.ones((2, 2)), 0, "singular"),
        (np.eye(3), 1, r"\(n, n\)"),
        (np.tri(2), 1, "symmetric"),
        (-3 * np.eye(2), 1, "semidefinite"),
        (np.eye(2), -1, "ridge"),
    ],
)
def test_bad_input_names_its_cause(K, ridge, message):
    with pytest.raises(InputError, match=message):
        model_deviation(K, [1, 2], ridge)
