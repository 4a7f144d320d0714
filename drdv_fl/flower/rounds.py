"""Seeing each round's weights without changing how a strategy trains."""

import inspect
from collections.abc import Callable
from typing import Any

from flwr.app import ArrayRecord, MetricRecord
from flwr.serverapp.strategy import Result

from drdv_fl.definitions.errors import InputError

Start = Callable[..., Result]


def watched(start: Start, every: int, watch: Callable[[int, ArrayRecord], None]) -> Start:
    """`start`, calling `watch` after every so many rounds. Its `evaluate_fn` is where a strategy shows its weights."""

    def starting(*args: Any, **kwargs: Any) -> Result:
        call = inspect.signature(start).bind(*args, **kwargs)
        named = call.arguments
        if "evaluate_fn" not in call.signature.parameters:
            variadic = [p.name for p in call.signature.parameters.values() if p.kind is p.VAR_KEYWORD]
            if not variadic:
                raise InputError("every= needs a strategy whose start takes an evaluate_fn.")
            named = call.arguments.setdefault(variadic[0], {})
        evaluate = named.get("evaluate_fn")

        def after_round(server_round: int, arrays: ArrayRecord) -> MetricRecord | None:
            if server_round and server_round % every == 0:
                watch(server_round, arrays)
            return evaluate(server_round, arrays) if evaluate else None

        named["evaluate_fn"] = after_round
        return start(*call.args, **call.kwargs)

    return starting
