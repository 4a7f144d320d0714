"""A private copy of the user's model, so that the original is left as it was found."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.estimators import is_linear
from drdv_fl.definitions.flags import Flag
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.precision import exact_autograd
from drdv_fl.features.stand_ins import LinearModel
from drdv_fl.numerics.arrays import HOST
from drdv_fl.numerics.randomness import seeded

ModelSource = nn.Module | Callable[[], nn.Module]

OUTPUT_NAMES = ("logits", "out", "output", "prediction")  # in the order of preference
STEADY = 1e-4  # of an output, by which a card's sums in another order may change it


def check_model_source(model: Any) -> None:
    """Raise `InputError` unless `model` could be a network, a factory or a linear model."""
    if not (callable(model) or is_linear(model)):
        raise InputError(f"model must be a torch.nn.Module or a function that makes one, got {type(model).__name__}.")


def copy_model(net: nn.Module) -> nn.Module:
    """A deep copy of `net`. Raises `PartyError` if it cannot be copied."""
    # Pruning and the older weight norms leave computed tensors on a layer, which torch refuses to copy. deepcopy takes
    # their copies from its memo instead.
    memo = {}
    for layer in net.modules():
        for value in (*vars(layer).values(), *layer.buffers(recurse=False)):
            if isinstance(value, Tensor) and not value.is_leaf:
                memo[id(value)] = value.detach().clone()
    try:
        with torch.no_grad():  # or a scripted model's parameters would stay in the original's graph
            duplicate = copy.deepcopy(net, memo)
    except (RuntimeError, TypeError) as error:
        raise PartyError(
            Flag.BAD_MODEL, f"The work is done on a copy of the model, and copying fails: {error}"
        ) from error
    for own, original in zip(duplicate.parameters(), net.parameters(), strict=True):
        own.requires_grad = original.requires_grad
    return duplicate


def instance(model: ModelSource) -> nn.Module:
    """The model itself, or what its factory makes. A factory runs on the CPU, as a card gives other random numbers."""
    with HOST:
        made = model() if callable(model) and not isinstance(model, nn.Module) else model
        if is_linear(made):
            return LinearModel(made)
    if not isinstance(made, nn.Module):
        raise PartyError(Flag.BAD_MODEL, f"The model factory returned a {type(made).__name__}, not a Module.")
    return made


def private_copy(model: ModelSource, seed: int, rows: Inputs, device: torch.device) -> tuple[nn.Module, int]:
    """Copy an instance, or call a factory under `seed`, and try the result on a few `rows`.

    Returns
    -------
    net : torch.nn.Module
        In evaluation mode and at least single precision. It lies on `device`, unless it runs only on the CPU: many
        models make tensors of their own on one fixed device.
    outputs : int
        Its number of outputs for each row.

    Raises
    ------
    PartyError
        If the model has nothing to train, runs on neither device, or is random.
    """
    with seeded(seed), exact_autograd(HOST):
        net = copy_model(instance(model)).cpu()
        net.eval()
        if not any(p.requires_grad for p in net.parameters()):
            raise PartyError(Flag.BAD_MODEL, "The model has no trainable parameter.")
        if any(p.dtype in (torch.float16, torch.bfloat16) for p in net.parameters()):
            net.float()
        # Lazy layers draw their weights in the first pass, so it runs under the seed and on the CPU.
        outputs: dict[torch.device, int] = {}
        failures = []
        for place in dict.fromkeys([HOST, device]):
            try:
                with model_errors(rows), exact_autograd(place), torch.no_grad():
                    net = net.to(place)
                    outputs[place] = _steady_output(net, rows.to(net)).shape[1]
            except PartyError as failure:
                failures.append(failure)
    if not outputs:
        raise failures[0]
    place, count = outputs.popitem()  # the last device on which it ran
    return net.to(place), count


def _steady_output(net: nn.Module, rows: Inputs) -> Tensor:
    """The output, which must be the same every time."""
    first, *again = (forward(net, rows).nan_to_num(0, 0, 0) for _ in range(3))
    if any((output - first).abs().max() > STEADY * first.abs().max() for output in again):
        raise PartyError(
            Flag.BAD_MODEL,
            "The model is random even in evaluation mode. If it calls dropout as a function, pass "
            "training=self.training. Draw any other noise only while self.training is true.",
        )
    return first


@contextmanager
def model_errors(rows: Inputs) -> Iterator[None]:
    """Turn what a user's model raises on `rows` into a `PartyError`. A lack of memory is raised as it is."""
    try:
        yield
    except (PartyError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        if "when training" in str(error):  # as torch's norms say of a single row
            raise PartyError(
                Flag.BAD_MODEL,
                "The model uses the statistics of its batch even in evaluation mode, so a row has no output of its "
                "own. Give its batch norms track_running_stats=True, or use layer or group norms.",
            ) from error
        given = " and ".join(f"shape {tuple(x.shape[1:])} and type {x.dtype}" for x in rows.tensors)
        raise PartyError(Flag.BAD_MODEL, f"The model fails on rows of {given}: {error}") from error


def forward(net: nn.Module, rows: Inputs) -> Tensor:
    """The model's output as (rows, outputs)."""
    return output_matrix(model_output(net, rows), len(rows))


def model_output(net: nn.Module, rows: Inputs) -> Tensor:
    """The tensor that counts as the model's output, in the shape that it has."""
    args, kwargs = rows.arguments(net)
    return _output_tensor(net(*args, **kwargs))


def output_matrix(output: Any, rows: int) -> Tensor:
    """What a model returned for that many rows, as (rows, outputs)."""
    tensor = _output_tensor(output)
    # A model may squeeze the first axis of a single row away.
    if rows > 1 and tensor.shape[:1] != (rows,):
        raise _output_error(f"shape {tuple(tensor.shape)}")
    return tensor.reshape(rows, -1)


def _output_tensor(output: Any) -> Tensor:
    """The one tensor in what a model returned.

    Of a tuple or a list, the first item counts. Of a dict, a named tuple or another object, the tensor with a name in
    `OUTPUT_NAMES` counts, or else its only tensor.
    """
    is_named_tuple = hasattr(output, "_fields")  # a documented attribute, despite its underscore
    if isinstance(output, tuple | list) and output and not is_named_tuple:
        output = output[0]
    return output if isinstance(output, Tensor) else _named_output(output)


def _named_output(output: Any) -> Tensor:
    if isinstance(output, Mapping):
        fields = output
    else:
        fields = {name: getattr(output, name) for name in dir(output) if not name.startswith("_")}
    tensors = {name: value for name, value in fields.items() if isinstance(value, Tensor)}
    for name in OUTPUT_NAMES:
        if name in tensors:
            return tensors[name]
    if len(tensors) != 1:
        raise _output_error(f"a {type(output).__name__} with the tensors {list(tensors)}")
    return next(iter(tensors.values()))


def _output_error(got: str) -> PartyError:
    message = f"The model must return a tensor with one row per input row, or hold one as 'logits'. Got {got}."
    return PartyError(Flag.BAD_MODEL, message)


def run_network(net: nn.Module, X: Any, batch_rows: int) -> NDArray[np.float64]:
    """The outputs on `X`, (rows, outputs), of a copy of `net` in evaluation mode, run on `batch_rows` at a time."""
    net = copy_model(net).eval()
    outputs = []
    with torch.no_grad():
        for rows in Inputs.of(X).split(batch_rows):
            outputs.append(forward(net, rows.to(net)).double().cpu())
    return torch.cat(outputs).numpy()
