"""The weights of a model that do not come from the consortium secret."""

import hashlib

from torch import Tensor, nn

from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource, check_model_source, instance
from drdv_fl.numerics.randomness import seeded


def weights_hash(model: ModelSource | Kernel) -> str | None:
    """A hash of the parameters that stay the same whatever the seed, or None if there are none.

    Those are all of an instance's, and a factory's pretrained ones. A parameter with at most two values, such as a
    norm's ones or a bias of zeros, holds nothing that could be aimed at a patient, and does not count.
    """
    check_model_source(model)
    if isinstance(model, Kernel):
        return None
    first, second = (_parameters(model, seed) for seed in (0, 1))
    fixed = {name: value for name, value in first.items() if value.equal(second[name]) and _varies(value)}
    digest = hashlib.sha256()
    for name, value in fixed.items():
        digest.update(repr((name, tuple(value.shape))).encode() + value.numpy().astype("<f4").tobytes())
    return digest.hexdigest() if fixed else None


def _parameters(model: ModelSource, seed: int) -> dict[str, Tensor]:
    with seeded(seed):
        net = instance(model)
    return {name: p.detach().float().cpu() for name, p in net.named_parameters() if not nn.parameter.is_lazy(p)}


def _varies(value: Tensor) -> bool:
    return bool(value.numel() and ((value != value.min()) & (value != value.max())).any())
