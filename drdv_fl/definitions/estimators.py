"""Telling the estimators of other libraries apart, without importing those."""

from collections.abc import Mapping
from typing import Any


def is_linear(model: Any) -> bool:
    """Whether `model` is one of scikit-learn's linear models, or its class."""
    return any(
        kind.__module__.startswith("sklearn.linear_model.") or kind.__name__ in ("LinearSVC", "LinearSVR")
        for kind in _kinds(model)
    )


def is_boosted(model: Any) -> bool:
    """Whether `model` is one of XGBoost's estimators, or the parameters of `xgboost.train`."""
    return isinstance(model, Mapping) or any(kind.__module__.startswith("xgboost.") for kind in _kinds(model))


def _kinds(model: Any) -> tuple[type, ...]:
    return (model if isinstance(model, type) else type(model)).__mro__
