"""The model and the settings with which a party reads its data."""

import inspect
from dataclasses import dataclass
from typing import Any, get_args

from torch import nn

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import FEATURES, MAX_FEATURES, MIN_FEATURES, Task
from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import check_model_source
from drdv_fl.methods.registry import is_bagged
from drdv_fl.numerics.arrays import Device
from drdv_fl.patients.batches import BatchKeys, Keys

BATCH_ROWS = 512


def takes_context(given: Any) -> bool:
    """Whether `given` is a function that needs an argument, which in a Flower app is the node's Context."""
    if not callable(given) or isinstance(given, nn.Module | Kernel):
        return False
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return any(x.kind in kinds and x.default is x.empty for x in inspect.signature(given).parameters.values())


@dataclass(frozen=True)
class Recipe:
    """The fields are the arguments of `value_parties`. A method ignores those that it has no use for."""

    model: Any  # a network, its factory, a kernel, a linear model, or a bagged one
    inputs: Keys = None
    target: str | None = None
    task: Task | None = None
    features: int = FEATURES
    batch_size: int = BATCH_ROWS
    device: Device = "auto"
    patient: str | None = None

    @property
    def keys(self) -> BatchKeys:
        return BatchKeys(self.inputs, self.target, self.patient)

    def __post_init__(self) -> None:
        if not is_bagged(self.model):
            check_model_source(self.model)
        if self.task not in (None, *get_args(Task)):
            raise InputError(f"task must be {' or '.join(map(repr, get_args(Task)))}, got {self.task!r}.")
        if not MIN_FEATURES <= self.features <= MAX_FEATURES:
            raise InputError(f"features must be from {MIN_FEATURES} to {MAX_FEATURES}, got {self.features}.")
        if self.batch_size < 1:
            raise InputError(f"batch_size must be at least 1, got {self.batch_size}.")
