"""The values that torch's autograd nodes save for the backward pass.

torch gives them only as private attributes, and changes those between releases. They are read nevertheless, because
the fast route needs them and is 1.1 to 40 times as fast as `vmap` (docs/figures.md). No other module names them. A
missing one costs only speed, and tests/features/test_rules.py fails if the installed torch lacks one.
"""

from typing import Any

from torch import Tensor

# For each value, the attributes that may hold it.
ATTRIBUTES: dict[str, tuple[str, ...]] = {
    "first operand": ("_saved_self",),
    "second operand": ("_saved_other",),
    "left matrix": ("_saved_mat1",),
    "input": ("_saved_input",),
    "transposed": ("_saved_transposed",),
    "stride": ("_saved_stride",),
    "padding": ("_saved_padding",),
    "dilation": ("_saved_dilation",),
    "groups": ("_saved_groups",),
    "indices": ("_saved_indices",),
    "padding index": ("_saved_padding_idx",),
    "mean": ("_saved_result1",),
    "inverse standard deviation": ("_saved_result2",),
    "training": ("_saved_training",),
    "running mean": ("_saved_running_mean",),
    "running variance": ("_saved_running_var",),
    "epsilon": ("_saved_eps", "_saved_epsilon"),  # the second is that of cuDNN's batch norm
}


class NotSavedError(Exception):
    """The installed torch does not keep a value where it is expected."""


def saved(node: Any, name: str) -> Any:
    """The value of that name in `ATTRIBUTES`, detached if it is a tensor. Raises `NotSavedError` if `node` lacks it.

    It must be read before the backward pass, which frees the saved tensors.
    """
    for attribute in ATTRIBUTES[name]:
        try:
            value = getattr(node, attribute)
        except AttributeError:
            continue
        return value.detach() if isinstance(value, Tensor) else value
    raise NotSavedError(f"{node.name()} has not saved its {name}.")
