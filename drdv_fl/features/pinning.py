"""The weights of a model that do not come from the consortium secret."""

import hashlib

from torch import Tensor, nn

from drdv_fl.features.kernels import Kernel
from drdv_fl.features.model import ModelSource, check_model_source, instance
from drdv_fl.numerics.randomness import seeded


def weights_hash(model: ModelSource | Kernel) -> str | None:
    """A hash of the parameters that stay the same whatever the seed, for a roster to pin.

    Those are all of an instance's, and a factory's pretrained ones. A parameter with at most two values, such as a
    norm's ones or a bias of zeros, holds nothing that could be aimed at a patient, and does not count.

    Parameters
    ----------
    model : torch.nn.Module, callable or Kernel
        A factory is called twice, under different seeds.

    Returns
    -------
    str or None
        SHA-256, in hexadecimal, of those parameters' names, shapes and float32 values. None if there are none.
    """
    check_model_source(model)
    if isinstance(model, Kernel):
        return None
    first = _parameters(model, seed=0)
    second = _parameters(model, seed=1)
    fixed = {name: value for name, value in first.items() if value.equal(second[name]) and _has_three_values(value)}
    if not fixed:
        return None
    digest = hashlib.sha256()
    for name, value in fixed.items():
        digest.update(repr((name, tuple(value.shape))).encode())
        digest.update(value.numpy().astype("<f4").tobytes())
    return digest.hexdigest()


def _parameters(model: ModelSource, seed: int) -> dict[str, Tensor]:
    with seeded(seed):
        net = instance(model)
    return {name: p.detach().float().cpu() for name, p in net.named_parameters() if not nn.parameter.is_lazy(p)}


def _has_three_values(value: Tensor) -> bool:
    if not value.numel():
        return False
    between_extremes = (value != value.min()) & (value != value.max())
    return bool(between_extremes.any())
