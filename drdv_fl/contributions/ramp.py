"""The rule's stand-in for a threshold."""

from torch import Tensor


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    """0 up to `low` and 1 from `high`. Unlike a threshold, it lets no small change in the data move much money."""
    return ((values - low) / (high - low)).clamp(0, 1)
