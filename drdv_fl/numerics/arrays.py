"""Moving users' arrays to torch, to a device, and back."""

from collections.abc import Mapping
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
    if resolved.type == "cuda" and not torch.cuda.is_available():
        raise InputError(f"device={device!r} was asked for, but torch finds no CUDA card. Use 'auto' or 'cpu'.")
    return resolved


def free_bytes(device: torch.device) -> int:
    """What a CUDA card has left, including what torch holds and does not use."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def batch_bytes(device: torch.device, on_cpu: int) -> int:
    """How much one batch of work may take. A CPU is quickest near its cache's size, and a card on large batches."""
    return min(MAX_CUDA_BATCH_BYTES, free_bytes(device) // 8) if device.type == "cuda" else on_cpu


def sent(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, without waiting for a card to finish what it was given before."""
    # Pinned memory would be read later, when its owner may have changed it. Any other is read before `to` returns.
    return tensor.to(device, non_blocking=device.type == "cuda" and not tensor.is_pinned())


def concatenated(parts: list[Tensor]) -> Tensor:
    """As `torch.cat`, but a single part is not copied."""
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def as_tensor(array: Any, what: str) -> Tensor:
    """A tensor from a tensor, a NumPy array, a DataFrame or nested lists of numbers."""
    if isinstance(array, Tensor):
        return array.detach()
    try:
        values = np.asarray(array)
        # A DataFrame that mixes floats and bools arrives as objects.
        # Nothing here writes to a user's array, so one that torch can share is not copied.
        return torch.from_numpy(np.require(values, float if values.dtype == object else None, ["C", "W"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a rectangular array of numbers.") from error


def as_finite(array: Any, what: str, device: Device) -> Tensor:
    """`array` in float64 on `device`, with NaN and infinity refused."""
    tensor = as_tensor(array, what).to(resolve_device(device), torch.float64)
    if tensor.numel() and not torch.stack(tensor.aminmax()).isfinite().all():
        raise InputError(f"{what} must be finite, but holds NaN or infinite values.")
    return tensor


def like(result: Tensor, given: Any) -> Any:
    """`result` as the kind of array that the user gave: a tensor on its device, or else NumPy."""
    if isinstance(given, tuple | Mapping) and given:
        given = next(iter(given.values() if isinstance(given, Mapping) else given))
    return result.to(given.device) if isinstance(given, Tensor) else result.cpu().numpy()
