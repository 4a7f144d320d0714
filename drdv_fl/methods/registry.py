"""The list of methods. A method's package is imported on first use, since each brings a heavy library of its own."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.estimators import is_boosted, is_linear
from drdv_fl.methods.words import Words

if TYPE_CHECKING:
    from drdv_fl.methods.protocol import Method

MethodName = Literal["deviation", "data-oob"]

HAND_OVER = "union"  # the step in which the parties get a model that was relayed


class _Listing(NamedTuple):
    package: str  # it has `method.METHOD`, and `words.WORDS`
    steps: tuple[str, ...]  # in which the server may address a party


_METHODS: dict[str, _Listing] = {
    "deviation": _Listing("gradients", ("summary",)),
    "data-oob": _Listing("bagged", ("learners", "judgement", HAND_OVER)),
}


def method_named(name: str) -> "Method":
    return cast("Method", _module(name, "method").METHOD)


def words_for(name: str) -> Words:
    """How reports speak of a method. This imports neither torch nor scikit-learn."""
    return cast(Words, _module(name, "words").WORDS)


def method_for_model(model: Any) -> "Method":
    """The method that values this kind of model."""
    return method_named("data-oob" if is_bagged(model) else "deviation")


def method_for_step(step: str) -> "Method":
    """The method that a step of the exchange, or a reply of that name, belongs to."""
    for name, listing in _METHODS.items():
        if step in listing.steps:
            return method_named(name)
    raise InputError(f"No method has a step or a reply named {step!r:.40}.")


def is_bagged(model: Any) -> bool:
    """Whether `model` is meant for Data-OOB: XGBoost's parameters, or any estimator but a linear one, or its class."""
    return is_boosted(model) or (hasattr(model, "get_params") and hasattr(model, "fit") and not is_linear(model))


def _module(name: str, part: str) -> Any:
    if name not in _METHODS:
        raise InputError(f"method must be one of {list(_METHODS)}, got {name!r:.40}.")
    return import_module(f"drdv_fl.methods.{_METHODS[name].package}.{part}")
