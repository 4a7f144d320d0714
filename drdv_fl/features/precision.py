"""Full precision and autograd for a while, whatever the caller's training has set."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from drdv_fl.numerics.arrays import HOST


@contextmanager
def exact_autograd(device: torch.device, recurrent: bool = False) -> Iterator[None]:
    """Switch on autograd whatever mode the caller is in, and keep single precision from being cut to TF32 or half.

    Otherwise a party's features would depend on how its training is set up. cuDNN cannot differentiate a `recurrent`
    layer in evaluation mode, so it is then switched off. The caller's settings are put back afterwards.
    """
    backends: Any = torch.backends
    on_card = device.type == "cuda"
    # A flag that is not set reads as its parent. From the top down, one that still reads as cut is set itself, and so
    # can be put back as it was.
    flags = [backends, backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    if on_card:
        flags += [backends.cudnn, backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    with ExitStack() as stack:
        for flag in flags:
            # cuDNN's own flags read as TF32 while nothing is set, and follow their parent.
            if flag.fp32_precision not in ("none", "ieee") or flag is backends.cudnn:
                _set(stack, flag, "fp32_precision", "none" if flag is backends else "ieee")
        if recurrent and on_card:
            _set(stack, backends.cudnn, "enabled", False)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for place in {HOST.type, device.type}:
            stack.enter_context(torch.autocast(place, enabled=False))
        yield


def _set(stack: ExitStack, flag: Any, name: str, value: Any) -> None:
    stack.callback(setattr, flag, name, getattr(flag, name))
    setattr(flag, name, value)
