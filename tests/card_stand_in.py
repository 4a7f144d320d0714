"""A stand-in for a CUDA card, which computes on the CPU and keeps CUDA's rules about where tensors lie.

It refuses a step that mixes the two memories, warns of one that would wait for the card, and cuts products to TF32
where torch allows that. It shows nothing about a card's own kernels or speed.
"""

import warnings
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CARD, HOST = torch.device("cuda", 0), torch.device("cpu")
MEMORY = 2**30

TAKE_A_HOST_SCALAR = {"add", "sub", "rsub", "mul", "div", "pow", "where", "fill", "masked_fill", "index_put"}
TAKE_A_HOST_SCALAR |= {"eq", "ne", "lt", "le", "gt", "ge", "maximum", "minimum"}
INDEXING = {"index", "index_put", "_index_put_impl"}
WAITING = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "_unique2", "unique_dim", "bincount"}
WAITING |= {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "cholesky_inverse", "repeat_interleave"}
PRODUCTS = {"mm", "bmm", "mv", "dot", "addmm"}


def storage(tensor):
    with torch._C.DisableTorchFunction():
        tensor = torch.func.debug_unwrap(tensor)
        return (tensor._values() if tensor.is_sparse else tensor).untyped_storage()


def on_card(tensor):
    return getattr(storage(tensor), "on_card", False)


def tensors(*values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def placed(result):
    for tensor in tensors(result):
        storage(tensor).on_card = True
    return result


def cut_to_tf32(name, args):
    """The two factors of a product or a convolution keep 10 bits of their mantissas."""
    backend = torch.backends.cuda.matmul if name in PRODUCTS else torch.backends.cudnn.conv
    if backend.fp32_precision != "tf32" or args[0].dtype != torch.float32:
        return args
    first = int(name == "addmm")
    cut = [(x.view(torch.int32) & -(2**13)).view(x.dtype) for x in args[first : first + 2]]
    return *args[:first], *cut, *args[first + 2 :]


class Steps(TorchDispatchMode):
    """Sees each of torch's own steps, also those inside a backward pass."""

    debug_mode, making, moving = "default", False, False

    def wait(self, why):
        if self.debug_mode == "warn":
            warnings.warn(f"{why} waits for the card", stacklevel=1)

    def __torch_dispatch__(self, step, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, step.overloadpacket.__name__.rstrip("_")
        given = tensors(args, kwargs)
        card = any(map(on_card, given))
        if card and not self.moving:
            self._check(name, args, given)
            args = cut_to_tf32(name, args) if name in PRODUCTS or name.startswith("convolution") else args
        # A list that indexes a tensor on the card is sent there.
        if listed := self.making and name == "lift_fresh" and args[0].ndim:
            self.wait("a transfer")
        result, made = step(*args, **kwargs), listed or (self.making and not given)
        return placed(result) if (card or made) and not self.moving and name != "copy" else result

    def _check(self, name, args, given):
        indices = tensors(args[1]) if name in INDEXING and on_card(args[0]) else []
        host = [x for x in given if not on_card(x) and not any(x is index for index in indices)]
        if name == "copy":
            if host:
                self.wait(name)
        elif any(x.ndim or name not in TAKE_A_HOST_SCALAR for x in host):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} got cuda:0 and cpu.")
        if name in PRODUCTS and not (args[0].is_floating_point() or args[0].is_complex()):
            raise RuntimeError(f"CUDA has no {name} for {args[0].dtype}.")
        if name in WAITING or any(index.dtype == torch.bool or not on_card(index) for index in indices):
            self.wait(name)


class Calls(TorchFunctionMode):
    """Sees each call from Python, and answers for the device."""

    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def __torch_function__(self, call, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(call, "__name__", "")
        card, self.steps.making = any(map(on_card, tensors(args, kwargs))), False
        if name == "__get__" and card:
            answers = {"device": CARD, "is_cuda": True, "is_cpu": False}
            if (asked := getattr(call.__self__, "__name__", "")) in answers:
                return answers[asked]
        if name in ("to", "cpu", "cuda"):
            return self._to(args[0], *([name] if name != "to" else args[1:]), **kwargs)
        if name in ("numpy", "__array__", "tolist") and card:
            if name != "tolist" and not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy.")
            return call(self._to(args[0], HOST), *args[1:], **kwargs)
        if (device := kwargs.get("device")) is not None:
            kwargs["device"], card = HOST, torch.device(device).type == "cuda"
            if name in ("tensor", "as_tensor", "asarray"):
                return self._to(call(*args, **kwargs), device)
        self.steps.making = card
        return call(*args, **kwargs)

    def _to(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            args = CARD if on_card(args[0]) else HOST, args[0].dtype
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        moving = device is not None and (device.type == "cuda") != on_card(tensor)
        if moving and not non_blocking:
            self.steps.wait("a transfer")
        with patch.object(self.steps, "moving", moving):
            result = tensor.to(dtype or tensor.dtype, copy=copy or moving)
        return placed(result) if moving and device.type == "cuda" else result


@contextmanager
def stand_in():
    steps = Steps()
    answers = {
        "is_available": lambda: True,
        "mem_get_info": lambda _: (MEMORY, MEMORY),
        "memory_reserved": lambda _: 0,
        "memory_allocated": lambda _: 0,
        "set_sync_debug_mode": lambda mode: setattr(steps, "debug_mode", mode),
    }
    with ExitStack() as stack:
        for context in (patch.multiple(torch.cuda, **answers), steps, Calls(steps)):
            stack.enter_context(context)
        yield
