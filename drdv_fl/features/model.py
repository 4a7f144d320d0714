"""A private copy of the user's model, so that the original is left as it was found."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from drdv_fl.errors import InputError, PartyError
from drdv_fl.flags import Flag
from drdv_fl.randomness import seeded

ModelSource = nn.Module | Callable[[], nn.Module]


def check_model_source(model: ModelSource) -> None:
    if not callable(model):
        raise InputError(f"model must be a torch.nn.Module or a function that makes one, got {type(model).__name__}.")


def private_copy(model: ModelSource, seed: int, rows: Tensor, device: torch.device) -> tuple[nn.Module, int]:
    """Copy an instance, or call a factory under `seed`, and try the result on a few `rows`.

    Returns the network in evaluation mode, and its number of outputs.
    """
    with seeded(seed):
        made = model if isinstance(model, nn.Module) else model()
        if not isinstance(made, nn.Module):
            raise PartyError(Flag.BAD_MODEL, f"The model factory returned a {type(made).__name__}, not a Module.")
        net = copy.deepcopy(made).cpu()
        net.eval()
        if not any(p.requires_grad for p in net.parameters()):
            raise PartyError(Flag.BAD_MODEL, "The model has no trainable parameter.")
        if next(net.parameters()).dtype in (torch.float16, torch.bfloat16):
            net.float()
        # Lazy layers draw their weights in this first pass, so it runs under the seed and on the CPU.
        try:
            with torch.no_grad():
                output = net(model_input(net, rows))
        except Exception as error:
            message = f"The model fails on rows of shape {tuple(rows.shape[1:])} and type {rows.dtype}: {error}"
            raise PartyError(Flag.BAD_MODEL, message) from error
    return net.to(device), output_matrix(output, len(rows)).shape[1]


def model_input(net: nn.Module, rows: Tensor) -> Tensor:
    """`rows` on the network's device. Floats take its precision; integers stay, since they may be indices."""
    weight = next(net.parameters())
    return rows.to(weight.device, weight.dtype if rows.is_floating_point() else rows.dtype)


def output_matrix(output: Any, rows: int) -> Tensor:
    """The model's output as (rows, outputs)."""
    if not isinstance(output, Tensor) or (rows > 1 and output.shape[:1] != (rows,)):
        got = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise PartyError(Flag.BAD_MODEL, f"The model must return a tensor with one row per input row, got {got}.")
    return output.reshape(rows, -1)


@contextmanager
def exact_autograd() -> Iterator[None]:
    """Switch on autograd whatever mode the caller is in, and switch off cuDNN.

    cuDNN convolves in TF32 by default, and cannot differentiate a recurrent layer in evaluation mode.
    """
    cudnn = torch.backends.cudnn
    was_enabled, cudnn.enabled = cudnn.enabled, False
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        cudnn.enabled = was_enabled
