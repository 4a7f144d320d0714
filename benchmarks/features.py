"""Sketched gradient features of the paper's MLP, against vmap(jacrev) with a CountSketch. Target: 10 times as fast.

Both sides get the same network, rows and feature size. Ours runs in its default batches. The peer runs twice: plain
(index_add_, in batches of the same size) and tuned (scatter_add_, in whichever batches suit it best). The error is
the relative distance of the features' kernel from the exact NTK.
"""

from collections.abc import Callable
from functools import partial

import torch
from timing import best_time, machine
from torch import Tensor, nn

from drdv_fl import ntk
from drdv_fl.features.gradients import RowGradients
from drdv_fl.features.sketch import Sketch
from drdv_fl.limits import FEATURES
from drdv_fl.summary.build import BATCH_ROWS

CASES = [(8, 1, 3000), (100, 2, 3000), (640, 2, 256), (640, 2, 3000), (784, 10, 3000)]  # inputs, outputs, rows
PEER_BATCHES = [16, 32, 64, 128, 256]


def paper_mlp(inputs: int, outputs: int) -> nn.Module:
    linear = partial(nn.Linear, bias=False)
    return nn.Sequential(linear(inputs, 128), nn.ReLU(), linear(128, 128), nn.ReLU(), linear(128, outputs))


def ours(net: nn.Module, X: Tensor) -> Callable[[Tensor], Tensor]:
    gradients = RowGradients(net, 0, X, torch.device("cpu"))
    sketch = Sketch(gradients.parameters, FEATURES, b"benchmark")
    return lambda rows: torch.cat([sketch(chunk) for chunk in gradients(rows)])


def peer(net: nn.Module, tuned: bool) -> Callable[[Tensor], Tensor]:
    weights = {name: p.detach() for name, p in net.named_parameters()}
    buckets = {name: torch.randint(FEATURES, (p.numel(),)) for name, p in weights.items()}
    signs = {name: torch.randn(p.numel()).sign() for name, p in weights.items()}
    first_output = lambda values, row: torch.func.functional_call(net, values, row)[0]  # noqa: E731
    jacobian = torch.func.vmap(torch.func.jacrev(first_output), in_dims=(None, 0))

    def features(rows: Tensor) -> Tensor:
        out = rows.new_zeros(len(rows), FEATURES)
        for name, gradient in jacobian(weights, rows).items():
            if tuned:
                out.scatter_add_(1, buckets[name].expand(len(rows), -1), gradient.flatten(1).mul_(signs[name]))
            else:
                out.index_add_(1, buckets[name], gradient.flatten(1) * signs[name])
        return out

    return features


def seconds(features: Callable[[Tensor], Tensor], X: Tensor, batch: int) -> float:
    return best_time(lambda: sum(len(features(rows)) for rows in X.split(batch)))


def error(features: Callable[[Tensor], Tensor], net: nn.Module, X: Tensor) -> float:
    exact, sample = ntk(net, X[:256], device="cpu"), features(X[:256]).double()
    return float((sample @ sample.T - exact).norm() / exact.norm())


def main() -> None:
    print(machine())
    print("inputs  parameters   rows  ours (s)  ratio, plain  ratio, tuned  our error  peer's error")
    torch.manual_seed(0)
    for inputs, outputs, rows in CASES:
        net, X = paper_mlp(inputs, outputs), torch.randn(rows, inputs)
        plain = seconds(peer(net, tuned=False), X, BATCH_ROWS)
        tuned = min(seconds(peer(net, tuned=True), X, batch) for batch in PEER_BATCHES)
        own = seconds(ours(net, X), X, BATCH_ROWS)
        print(
            f"{inputs:6} {sum(p.numel() for p in net.parameters()):11,} {rows:6} {own:9.4f} {plain / own:13.1f} "
            f"{tuned / own:13.1f} {error(ours(net, X), net, X):10.3f} {error(peer(net, tuned=True), net, X):13.3f}"
        )


if __name__ == "__main__":
    main()
