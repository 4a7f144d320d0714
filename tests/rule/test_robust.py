import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from drdv_fl import InputError, drge
from drdv_fl.rule.robust import worst_case
from tests import brute_force


@settings(max_examples=100)
@given(seed=st.integers(0, 9999), n=st.integers(1, 25), epsilon=st.floats(0.01, 30), ties=st.booleans())
def test_drge_equals_a_general_solver(seed, n, epsilon, ties):
    losses = np.random.default_rng(seed).exponential(size=n).round(0 if ties else 12)
    assert drge(losses, epsilon) == pytest.approx(brute_force.worst_case_weights(losses, epsilon) @ losses, abs=1e-6)


@given(seed=st.integers(0, 9999), n=st.integers(1, 9), epsilon=st.floats(0, 10))
def test_a_batch_equals_its_rows(seed, n, epsilon):
    losses = torch.from_numpy(np.random.default_rng(seed).exponential(size=(6, n)).round())
    assert worst_case(losses, epsilon).tolist() == pytest.approx([drge(x, epsilon) for x in losses])


def test_known_answers():
    assert drge([1, 2, 6], 0) == pytest.approx(3)
    assert drge([1, 2, 6], 2) == 6
    assert drge([0, 1], 0.25) == pytest.approx(0.75)
    assert drge([1e9, 1e9 + 1], 0.25) == pytest.approx(1e9 + 0.75, abs=1e-5)


@pytest.mark.parametrize(("losses", "epsilon"), [([], 1), ([np.nan], 1), ([1], -1), ([1], np.nan), (np.eye(2), 1)])
def test_bad_input_is_refused(losses, epsilon):
    with pytest.raises(InputError):
        drge(losses, epsilon)
