"""The server's side for a whole ServerApp, whether it has a main function, a `server_fn` or a workflow."""

from collections.abc import Callable, Mapping
from typing import Any

from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import Result

from drdv_fl.definitions.errors import InputError
from drdv_fl.flower.data_oob import NoTraining
from drdv_fl.flower.strategy import TIMEOUT, DRDVStrategy
from drdv_fl.pipeline.office import Office
from drdv_fl.storage.files import PathLike

Settings = Callable[[Context], Mapping[str, Any]]


def reward(app: ServerApp, settings: Settings | None = None, /, **options: Any) -> ServerApp:
    """Wrap `app` so that the parties are valued before it runs, and the reward is allocated afterwards.

    `app` runs exactly as it would alone.

    Parameters
    ----------
    settings : callable or None
        From the ServerApp's Context to further `options`, such as a period that the run config names.
    **options
        The keyword arguments of `DRDVStrategy`, but for `every`. Two more are `timeout`, the seconds to wait for the
        summaries, and `office`, the folder that `drdv-fl host` made. It gives `rewards`, `roster`, `ledger` and `out`.
    """
    if not isinstance(app, ServerApp):
        raise InputError(f"reward wraps a ServerApp, got a {type(app).__name__}. A strategy goes in DRDVStrategy.")
    return _RewardingApp(app, lambda context: options | dict(settings(context) if settings else {}))


class _RewardingApp(ServerApp):
    def __init__(self, app: ServerApp, options: Settings) -> None:
        super().__init__()
        self._app = app
        self._options = options
        # Functions that are registered after wrapping belong to the inner app too.
        for decorator in ("main", "lifespan"):
            setattr(self, decorator, getattr(app, decorator))

    def __call__(self, grid: Grid, context: Context) -> None:
        options = dict(self._options(context))
        timeout = options.pop("timeout", TIMEOUT)
        if options.get("every"):
            raise InputError("every= needs each round's weights, which only DRDVStrategy around a strategy sees.")
        if "office" in options:
            options = _from_office(options.pop("office")) | options
        DRDVStrategy(_WholeApp(self._app, context), **options).start(grid, ArrayRecord(), timeout=timeout)


class _WholeApp(NoTraining):
    """An app in the place of a strategy."""

    def __init__(self, app: ServerApp, context: Context) -> None:
        super().__init__()
        self._app = app
        self._context = context

    def start(self, grid: Grid, *args: Any, **kwargs: Any) -> Result:
        self._app(grid, self._context)
        return Result()


def _from_office(folder: PathLike) -> dict[str, Any]:
    office = Office.at(folder)
    return {"rewards": office.policy, "roster": office.roster, "ledger": office.ledger(), "out": office.out}
