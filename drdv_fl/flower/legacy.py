"""Flower's older strategies, those with `configure_fit`, behind the `start` of the newer ones."""

from collections.abc import Callable
from typing import Any

from flwr.app import Array, ArrayRecord, MetricRecord
from flwr.common import Parameters, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import Server, SimpleClientManager
from flwr.server.compat.app_utils import start_update_client_manager_thread
from flwr.server.strategy import Strategy as LegacyStrategy
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result

Evaluate = Callable[[int, ArrayRecord], MetricRecord | None]


def start_legacy(
    strategy: LegacyStrategy,
    grid: Grid,
    initial_arrays: ArrayRecord,
    num_rounds: int = 3,
    timeout: float = 3600,
    *,
    evaluate_fn: Evaluate | None = None,
) -> Result:
    """Run Flower's own round loop. The strategy's initial parameters, if it has any, come before `initial_arrays`."""
    result = Result()
    manager = SimpleClientManager()

    def record(parameters: Parameters) -> ArrayRecord:
        arrays = parameters_to_ndarrays(parameters)
        names = list(initial_arrays) if len(initial_arrays) == len(arrays) else map(str, range(len(arrays)))
        return ArrayRecord({name: Array(array) for name, array in zip(names, arrays, strict=True)})

    class Hooked:
        """The strategy, with `initial_arrays` and `evaluate_fn` added."""

        def initialize_parameters(self, client_manager: SimpleClientManager) -> Parameters | None:
            given = ndarrays_to_parameters(initial_arrays.to_numpy_ndarrays()) if initial_arrays else None
            return strategy.initialize_parameters(client_manager) or given

        def evaluate(self, server_round: int, parameters: Parameters) -> Any:
            if evaluate_fn and (metrics := evaluate_fn(server_round, record(parameters))) is not None:
                result.evaluate_metrics_serverapp[server_round] = metrics
            return strategy.evaluate(server_round, parameters)

        def __getattr__(self, name: str) -> Any:
            return getattr(strategy, name)

    hooked: Any = Hooked()
    server = Server(client_manager=manager, strategy=hooked)
    thread, stop, registered = start_update_client_manager_thread(grid, manager)
    try:
        registered.wait()
        history, _ = server.fit(num_rounds, timeout)
    finally:
        stop.set()
        thread.join()

    result.arrays = record(server.parameters)
    histories: list[tuple[dict[int, MetricRecord], dict[str, Any]]] = [
        (result.train_metrics_clientapp, history.metrics_distributed_fit),
        (result.evaluate_metrics_clientapp, {"loss": history.losses_distributed, **history.metrics_distributed}),
        (result.evaluate_metrics_serverapp, {"loss": history.losses_centralized, **history.metrics_centralized}),
    ]
    for target, series in histories:
        for name, points in series.items():
            for server_round, value in points:
                if isinstance(value, int | float):
                    target.setdefault(server_round, MetricRecord())[name] = float(value)
    return result
