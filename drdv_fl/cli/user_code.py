"""The model and the data that a user names on the command line."""

import pkgutil
import sys
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.estimators import is_linear
from drdv_fl.methods.recipe import takes_context
from drdv_fl.methods.registry import is_bagged


def imported(reference: str) -> Any:
    """The object that "package.module:name" names, looked for in the working folder too."""
    sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(reference)
    except Exception as error:  # a user's module can raise anything as it loads
        raise InputError(
            f"Cannot import {reference!r} ({type(error).__name__}: {error}). Write it as module:name."
        ) from error
    if not (callable(found) or is_bagged(found) or is_linear(found)):
        raise InputError(f"{reference!r} is a {type(found).__name__}. Name a class or a function, as module:name.")
    return found


def model_and_loader(
    model: str | None,
    data: str,
    schema: Path | None,
    columns: list[str],
    node_config: str,
    method: str | None,
    patient: str | None,
) -> tuple[Any, Callable[[], Any]]:
    """Resolve the options of `drdv-fl summarise` of the same names.

    Returns
    -------
    model
        What `model` names. Without it, the default model for the `schema` and the `method`.
    load : callable
        Takes no argument and returns the rows. No row is read until it is called.
    """
    if schema:
        from drdv_fl.tables.models import forest
        from drdv_fl.tables.schema import Schema

        agreed = Schema.load(schema)
        load = partial(agreed.read, data, columns, patient=patient)
        if model:
            return _bound(imported(model), node_config), load
        if method == "data-oob":
            return forest(classes=bool(agreed.target.outputs)), load
        return agreed.network, load
    if Path(data).is_file() and not data.lower().endswith(".npz"):
        raise InputError(f"To read {data!r} as a table, name the consortium's --schema.")
    if model is None:
        raise InputError("Name the model with --model, or give a table's --schema.")
    return _bound(imported(model), node_config), _loader(data, node_config, patient)


def _loader(data: str, node_config: str, patient: str | None) -> Callable[[], Any]:
    """A function of a Flower app gets a Context with that node config, so the same code serves both routes."""
    if data.lower().endswith(".npz"):
        return partial(_load_npz, data, patient)
    load: Callable[[], Any] = _bound(imported(data), node_config)
    return load


def _bound(given: Any, node_config: str) -> Any:
    if not takes_context(given):
        return given
    # Flower does not export its parser, but only that one is sure to read --node-config as a SuperNode does.
    from flwr.app import Context, RecordDict
    from flwr.common.config import parse_config_args

    config = parse_config_args([node_config] if node_config else None)
    return partial(given, Context(run_id=0, node_id=0, node_config=config, state=RecordDict(), run_config={}))


def _load_npz(path: str, patient: str | None) -> tuple[Any, ...]:
    """X and y, and the ids in the array that `patient` names, or else in one named "patients"."""
    try:
        with np.load(path, allow_pickle=False) as arrays:
            ids = [patient] if patient else sorted({"patients"} & set(arrays))
            return tuple(arrays[name] for name in ("X", "y", *ids))
    except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path!r} must hold the plain arrays X and y, as numpy.savez writes them: {error}") from error
