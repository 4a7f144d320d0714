"""The general route: dense per-row gradients of any parameter."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from drdv_fl.features.inputs import Inputs
from drdv_fl.features.model import forward, output_matrix


def vmapped_gradients(net: nn.Module, parameters: Mapping[str, Tensor], rows: Inputs) -> dict[str, Tensor]:
    """Each row's gradient of the first output, (rows, entries) for each named parameter, in one vectorised pass.

    `vmap` raises an error for some models, such as those that branch on their input.
    """

    def first_output(values: dict[str, Tensor], row: tuple[Tensor, ...]) -> Tensor:
        batch_of_one = Inputs(row, rows.keys)[None]
        args, kwargs = batch_of_one.arguments(net)
        output = torch.func.functional_call(net, values, args, kwargs)
        return output_matrix(output, 1)[0, 0]

    values = {name: parameter.detach() for name, parameter in parameters.items()}
    per_row = torch.func.vmap(torch.func.grad(first_output), in_dims=(None, 0))
    # torch.func.grad differentiates regardless; no_grad only stops a graph of the other parameters.
    with torch.no_grad():
        gradients = per_row(values, rows.tensors)
    return {name: gradient.reshape(len(rows), -1) for name, gradient in gradients.items()}


def looped_gradients(net: nn.Module, parameters: Mapping[str, Tensor], rows: Inputs) -> dict[str, Tensor]:
    """The result of `vmapped_gradients`, by one backward pass for each row. This defines what any route must give."""
    gradients = {name: parameter.new_zeros(len(rows), parameter.numel()) for name, parameter in parameters.items()}
    for index, row in enumerate(rows.split(1)):
        output = forward(net, row)[0, 0]
        if not output.requires_grad:
            continue
        of_row = torch.autograd.grad(output, list(parameters.values()), materialize_grads=True)
        for name, gradient in zip(parameters, of_row, strict=True):
            gradients[name][index] = gradient.to_dense().flatten()  # an embedding's may be sparse
    return gradients
