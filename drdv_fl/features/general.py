"""Per-row gradients of any parameter, formed in full."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import forward, output_matrix


def vmapped_gradients(net: nn.Module, parameters: Mapping[str, Tensor], rows: Inputs) -> dict[str, Tensor]:
    """Gradients of the first output, (rows, size) for each parameter, in one vectorised pass."""

    def first_output(values: dict[str, Tensor], row: tuple[Tensor, ...]) -> Tensor:
        arguments = Inputs(row, rows.keys)[None].arguments(net)
        return output_matrix(torch.func.functional_call(net, values, *arguments), 1)[0, 0]

    values = {name: parameter.detach() for name, parameter in parameters.items()}
    # torch.func.grad differentiates regardless; no_grad only stops a graph of the other parameters.
    with torch.no_grad():
        gradients = torch.func.vmap(torch.func.grad(first_output), in_dims=(None, 0))(values, rows.tensors)
    return {name: gradient.reshape(len(rows), -1) for name, gradient in gradients.items()}


def looped_gradients(net: nn.Module, parameters: Mapping[str, Tensor], rows: Inputs) -> dict[str, Tensor]:
    """The same, one row at a time. This is the definition."""
    gradients = {name: value.new_zeros(len(rows), value.numel()) for name, value in parameters.items()}
    for index, row in enumerate(rows.split(1)):
        if (output := forward(net, row)[0, 0]).requires_grad:
            found = torch.autograd.grad(output, list(parameters.values()), materialize_grads=True)
            for store, gradient in zip(gradients.values(), found, strict=True):
                store[index] = gradient.to_dense().flatten()
    return gradients
