"""The networks on which features are timed. This file imports only torch, since the peers' environment uses it too."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn


def paper_mlp(inputs: int, outputs: int) -> nn.Module:
    linear = partial(nn.Linear, bias=False)
    return nn.Sequential(linear(inputs, 128), nn.ReLU(), linear(128, 128), nn.ReLU(), linear(128, outputs))


def paper_cnn(channels: int, side: int) -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [nn.Conv2d(inputs, outputs, 5, padding=2, bias=False), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*block(channels, 16), *block(16, 32), nn.Flatten(), nn.Linear(2 * side**2, 10, bias=False))


def narrow_cnn() -> nn.Module:
    """Its gradients are small beside its activations, so that forming them costs a peer little."""
    widths = [3, 32, 32, 64, 64]
    layers = [nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.ReLU()) for a, b in pairwise(widths)]
    return nn.Sequential(
        *layers[:2], nn.MaxPool2d(2), *layers[2:], nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 2)
    )


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.main = nn.Sequential(normed(inputs, outputs, 3, stride), nn.ReLU(), normed(outputs, outputs, 3, 1))
        self.skip = normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.main(x) + self.skip(x)).relu()


def normed(inputs: int, outputs: int, size: int, stride: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


def resnet18() -> nn.Module:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = normed(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(
        *stem, *map(Residual, widths, widths[1:]), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10)
    )


class Transformer(nn.Module):
    def __init__(self, words: int = 8000, width: int = 128, length: int = 32) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(words, width), nn.Embedding(length, width)
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True)
        self.layers, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(width, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        places = self.places(torch.arange(tokens.shape[1], device=tokens.device))
        return self.head(self.layers(self.words(tokens) + places).mean(1))


CASES: dict[str, Callable[[], tuple[nn.Module, Tensor]]] = {
    "MLP, 8 inputs": lambda: (paper_mlp(8, 1), torch.randn(4096, 8)),
    "MLP, 100 inputs": lambda: (paper_mlp(100, 2), torch.randn(4096, 100)),
    "MLP, 784 inputs": lambda: (paper_mlp(784, 10), torch.randn(4096, 784)),
    "CNN, 1 x 28 x 28": lambda: (paper_cnn(1, 28), torch.randn(2048, 1, 28, 28)),
    "CNN, 3 x 32 x 32": lambda: (paper_cnn(3, 32), torch.randn(1024, 3, 32, 32)),
    "narrow CNN, 3 x 32 x 32": lambda: (narrow_cnn(), torch.randn(512, 3, 32, 32)),
    "ResNet-18, 3 x 32 x 32": lambda: (resnet18(), torch.randn(128, 3, 32, 32)),
    "ResNet-18, 3 x 224 x 224": lambda: (resnet18(), torch.randn(16, 3, 224, 224)),
    "transformer, 32 tokens": lambda: (Transformer(), torch.randint(8000, (512, 32))),
}


def case(name: str, device: str = "cpu") -> tuple[nn.Module, Tensor]:
    torch.manual_seed(0)
    net, X = CASES[name]()
    return net.eval().to(device), X.to(device)


def formed_gradients(net: nn.Module) -> Callable[[Tensor], dict[str, Tensor]]:
    """The usual route to per-row gradients, which TRAK and dattri take too."""
    weights = {name: p.detach() for name, p in net.named_parameters()}

    def first_output(values: dict[str, Tensor], row: Tensor) -> Tensor:
        return torch.func.functional_call(net, values, row[None])[0, 0]

    def gradients(rows: Tensor) -> dict[str, Tensor]:
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):  # vmap has no rule for the fused kernels
            return torch.func.vmap(torch.func.grad(first_output), in_dims=(None, 0))(weights, rows)

    torch.backends.mha.set_fastpath_enabled(False)
    return gradients
