"""Moving users' arrays to torch, to a device, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drdv_fl.definitions.errors import InputError

Device = str | torch.device

HOST = torch.device("cpu")
MAX_CUDA_BATCH_BYTES = 2**32


def resolve_device(device: Device) -> torch.device:
    """Turn "auto" into CUDA where there is a card and the CPU elsewhere."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except RuntimeError as error:
        raise InputError(f"device must be 'auto', 'cpu' or 'cuda[:N]', got {device!r}.") from error
    if resolved.type not in ("cpu", "cuda"):
        raise InputError(f"The work needs float64, so device must be 'auto', 'cpu' or 'cuda[:N]', got {device!r}.")
    if resolved.type == "cuda" and not torch.cuda.is_available():
        raise InputError(f"device={device!r} was asked for, but torch finds no CUDA card. Use 'auto' or 'cpu'.")
    return resolved


def free_bytes(device: torch.device) -> int:
    """The bytes that a CUDA card has left, including those that torch has reserved and does not use."""
    unreserved, _ = torch.cuda.mem_get_info(device)
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return unreserved + unused


def batch_bytes(device: torch.device, on_cpu: int) -> int:
    """The bytes that one batch of work may take: `on_cpu` on a CPU, and an eighth of the free memory on a card.

    A CPU is fastest on batches near the size of its cache, and a card on large ones.
    """
    if device.type != "cuda":
        return on_cpu
    return min(MAX_CUDA_BATCH_BYTES, free_bytes(device) // 8)


def slices(length: int, size: int) -> Iterator[slice]:
    """Consecutive slices of `size` items that cover `length` items. The last may reach beyond the end."""
    return (slice(start, start + size) for start in range(0, length, size))


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, without waiting for a card to finish what it was given before."""
    # Pinned memory would be read later, when its owner may have changed it. Any other is read before `to` returns.
    return tensor.to(device, non_blocking=device.type == "cuda" and not tensor.is_pinned())


def concatenated(parts: list[Tensor]) -> Tensor:
    """As `torch.cat`, but a single part is not copied."""
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def as_tensor(array: Any, what: str) -> Tensor:
    """A detached tensor from a tensor, a NumPy array, a DataFrame or nested lists of numbers.

    It may share memory with `array`, so the caller must not write to it. `what` names the array in an `InputError`.
    """
    if isinstance(array, Tensor):
        return array.detach()
    try:
        values = np.asarray(array)
        dtype = float if values.dtype == object else None  # a DataFrame that mixes floats and bools has objects
        # torch can share only a writeable array without negative strides. Any other is copied.
        return torch.from_numpy(np.require(values, dtype, ["C_CONTIGUOUS", "WRITEABLE"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers.") from error


def all_finite(tensor: Tensor) -> bool:
    """Whether `tensor` is free of NaN and infinity. Either shows in its extremes, so no mask of its size is made."""
    return not tensor.numel() or bool(torch.stack(tensor.aminmax()).isfinite().all())


def as_finite(array: Any, what: str, device: Device) -> Tensor:
    """As `as_tensor`, but in float64 on `device`, and with an `InputError` for NaN or infinity."""
    tensor = as_tensor(array, what).to(resolve_device(device), torch.float64)
    if not all_finite(tensor):
        raise InputError(f"{what} must be finite, but holds NaN or infinite values.")
    return tensor


def as_given_type(result: Tensor, given: Any) -> Any:
    """`result` as the kind of array that the user gave: a tensor on the same device, or else a NumPy array.

    If `given` is a tuple or a dict of arrays, its first one decides.
    """
    if isinstance(given, Mapping):
        given = tuple(given.values())
    if isinstance(given, tuple) and given:
        given = given[0]
    return result.to(given.device) if isinstance(given, Tensor) else result.cpu().numpy()
