"""A private copy of the user's model, so that the original is left as it was found."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from drdv_fl.definitions.errors import InputError, PartyError
from drdv_fl.definitions.flags import Flag
from drdv_fl.features.inputs import Inputs
from drdv_fl.numerics.arrays import HOST
from drdv_fl.numerics.randomness import seeded

ModelSource = nn.Module | Callable[[], nn.Module]

OUTPUT_NAMES = ("logits", "out", "output", "prediction")


def check_model_source(model: Any) -> None:
    if not callable(model):
        raise InputError(f"model must be a torch.nn.Module or a function that makes one, got {type(model).__name__}.")


def copied(net: nn.Module) -> nn.Module:
    """A deep copy. Pruning and the older weight norms leave results on a layer, which torch refuses to copy."""
    held = (value for layer in net.modules() for value in (*vars(layer).values(), *layer.buffers(recurse=False)))
    results = {id(x): x.detach().clone() for x in held if isinstance(x, Tensor) and not x.is_leaf}
    try:
        with torch.no_grad():  # or a scripted model's parameters would stay in the original's graph
            twin = copy.deepcopy(net, results)
    except (RuntimeError, TypeError) as error:
        raise PartyError(
            Flag.BAD_MODEL, f"The work is done on a copy of the model, and copying fails: {error}"
        ) from error
    for own, original in zip(twin.parameters(), net.parameters(), strict=True):
        own.requires_grad = original.requires_grad
    return twin


def instance(model: ModelSource) -> nn.Module:
    """The model itself, or what its factory makes. That draws on the CPU, since a card gives other random numbers."""
    with HOST:
        made = model if isinstance(model, nn.Module) else model()
    if not isinstance(made, nn.Module):
        raise PartyError(Flag.BAD_MODEL, f"The model factory returned a {type(made).__name__}, not a Module.")
    return made


def private_copy(model: ModelSource, seed: int, rows: Inputs, device: torch.device) -> tuple[nn.Module, int]:
    """Copy an instance, or call a factory under `seed`, and try the result on a few `rows`.

    Returns the network in evaluation mode and at least single precision, and its number of outputs. It lies on
    `device`, unless it runs only on the CPU: many a model makes tensors of its own on one fixed device.
    """
    with seeded(seed):
        net = copied(instance(model)).cpu()
        net.eval()
        if not any(p.requires_grad for p in net.parameters()):
            raise PartyError(Flag.BAD_MODEL, "The model has no trainable parameter.")
        if any(p.dtype in (torch.float16, torch.bfloat16) for p in net.parameters()):
            net.float()
        # Lazy layers draw their weights in the first pass, so it runs under the seed and on the CPU.
        outputs, failures = {}, []
        for place in dict.fromkeys([HOST, device]):
            try:
                with blaming_the_model(rows), torch.no_grad():
                    outputs[place] = forward(net.to(place), rows.to(net)).shape[1]
            except PartyError as failure:
                failures.append(failure)
    if not outputs:
        raise failures[0]
    place, count = outputs.popitem()
    return net.to(place), count


@contextmanager
def blaming_the_model(rows: Inputs) -> Iterator[None]:
    """For running a user's model on `rows`. A lack of memory is not its fault."""
    try:
        yield
    except (PartyError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        given = " and ".join(f"shape {tuple(x.shape[1:])} and type {x.dtype}" for x in rows.tensors)
        raise PartyError(Flag.BAD_MODEL, f"The model fails on rows of {given}: {error}") from error


def forward(net: nn.Module, rows: Inputs) -> Tensor:
    """The model's output as (rows, outputs)."""
    args, kwargs = rows.arguments(net)
    return output_matrix(net(*args, **kwargs), len(rows))


def output_matrix(output: Any, rows: int) -> Tensor:
    """Of a tuple, the first item counts. Of a dict or an object, the logits or the only tensor."""
    if isinstance(output, tuple | list) and output and not hasattr(output, "_fields"):
        output = output[0]
    got = f"a {type(output).__name__}"
    if not isinstance(output, Tensor):
        fields = output if isinstance(output, Mapping) else {x: getattr(output, x) for x in dir(output) if x[0] != "_"}
        tensors = {name: value for name, value in fields.items() if isinstance(value, Tensor)}
        chosen = [name for name in OUTPUT_NAMES if name in tensors] or (list(tensors) if len(tensors) == 1 else [])
        output, got = tensors[chosen[0]] if chosen else None, f"{got} with the tensors {list(tensors)}"
    if output is None or (rows > 1 and output.shape[:1] != (rows,)):
        got = got if output is None else f"shape {tuple(output.shape)}"
        raise PartyError(
            Flag.BAD_MODEL,
            f"The model must return a tensor with one row per input row, or hold one as 'logits'. Got {got}.",
        )
    return cast(Tensor, output.reshape(rows, -1))


def run_network(net: nn.Module, X: Any, batch_rows: int) -> NDArray[np.float64]:
    """The outputs of a copy of `net` in evaluation mode, (rows, outputs)."""
    net = copied(net).eval()
    with torch.no_grad():
        return torch.cat([forward(net, rows.to(net)).double().cpu() for rows in Inputs.of(X).split(batch_rows)]).numpy()


@contextmanager
def exact_autograd(device: torch.device, recurrent: bool = False) -> Iterator[None]:
    """Switch on autograd whatever mode the caller is in, and keep single precision from being cut to TF32 or half.

    cuDNN cannot differentiate a `recurrent` layer in evaluation mode, so it is then switched off.
    """
    backends: Any = torch.backends
    on_card = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn
    on_cpu = backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn
    settings: list[tuple[Any, str, Any]] = [(x, "fp32_precision", "ieee") for x in (*on_card, *on_cpu)]
    settings += [(backends.cudnn, "enabled", False)] * recurrent
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in settings]
    try:
        for setting in settings:
            setattr(*setting)
        on_host, on_device = (torch.autocast(place.type, enabled=False) for place in (HOST, device))
        with torch.inference_mode(False), torch.enable_grad(), on_host, on_device:
            yield
    finally:
        for setting in before:
            setattr(*setting)
