import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from drdv_fl.report.charts import Axis


@pytest.mark.parametrize(
    ("values", "labels"),
    [([0.03, 0.58], "0 0.1 0.2 0.3 0.4 0.5 0.6"), ([-130, 420], "-200 -100 0 100 200 300 400 500")],
)
def test_ticks_are_round_numbers(values, labels):
    assert " ".join(f"{tick:.3g}" for tick in Axis.over(values, 100).ticks) == labels


@given(digits=st.lists(st.integers(-999, 999), min_size=1, max_size=5), exponent=st.integers(-30, 12))
@example(digits=[0, 0], exponent=0)
@example(digits=[-250, 250], exponent=-3)
def test_an_axis_covers_its_values_and_has_a_tick_at_exactly_zero(digits, exponent):
    values = [number * 10.0**exponent for number in digits]
    axis = Axis.over(values, 100)
    assert 0 in axis.ticks and 2 <= len(axis.ticks) <= 10
    assert all(0 <= axis.position(value) <= 100 for value in values)
