"""Sketched gradient features, against TRAK, dattri, vmap with a CountSketch, and a plain forward and backward pass.

All get the same network, rows and feature size. Ours runs in its default batches, and every other in whichever suit it
best. The error is the relative distance of the features' kernel from the exact NTK, on 16 rows.
"""

import math
from argparse import Namespace
from collections.abc import Callable

import torch
from networks import CASES, case, formed_gradients
from timing import ask_peers, best_time, row, table
from torch import Tensor, nn

from drdv_fl.definitions.limits import FEATURES
from drdv_fl.features.inputs import Inputs
from drdv_fl.features.precision import exact_autograd
from drdv_fl.features.sketch import Features
from drdv_fl.methods.gradients.party.joining import rows_at_once
from drdv_fl.methods.recipe import BATCH_ROWS

ERROR_ROWS = 16


def ours(net: nn.Module, X: Tensor) -> Callable[[Tensor], Tensor]:
    features = Features(net, 0, Inputs.of(X), FEATURES, b"benchmark", X.device)
    return lambda rows: features(Inputs.of(rows))


def count_sketch(net: nn.Module) -> Callable[[Tensor], Tensor]:
    gradients, weights = formed_gradients(net), dict(net.named_parameters())
    buckets = {name: torch.randint(FEATURES, (p.numel(),), device=p.device) for name, p in weights.items()}
    signs = {name: torch.randn(p.numel(), device=p.device).sign() for name, p in weights.items()}

    def features(rows: Tensor) -> Tensor:
        out = torch.zeros(len(rows), FEATURES, device=rows.device)
        for name, gradient in gradients(rows).items():
            out.scatter_add_(1, buckets[name].expand(len(rows), -1), gradient.flatten(1) * signs[name])
        return out

    return features


def seconds(work: Callable[[Tensor], object], X: Tensor, batches: list[int]) -> float:
    def once(size: int) -> float:
        return best_time(lambda: sum(work(rows) is None for rows in X.split(size)), 1)

    work(X[: batches[0]])
    return min(once(size) for size in [*batches, *[min(batches, key=once)] * 2])


def error(features: Callable[[Tensor], Tensor], exact: Tensor, X: Tensor) -> float:
    sample = features(X[:ERROR_ROWS])
    return float((sample @ sample.T - exact).norm() / exact.norm())


def run(options: Namespace) -> None:
    columns = "Rows", "Time (s)", "Plain passes", "x vmap", "x TRAK", "x dattri", "Error", "vmap's error"
    table(f"Features ({options.device})", "Network", *columns)
    for name in CASES:
        net, X = case(name, options.device)
        size, card = sum(p.numel() for p in net.parameters()), X.is_cuda
        X = X.repeat(8, *[1] * (X.ndim - 1)) if card else X
        batches = [n for n in ([64, 512] if card else [4, 16, 64, 256]) if n * size < 2 ** (33 if card else 28)][-3:]
        with exact_autograd(X.device):
            own, peer = ours(net, X), count_sketch(net)
            time = seconds(
                own, X, [math.ceil(rows_at_once(Inputs.of(X), FEATURES, X.device) / BATCH_ROWS) * BATCH_ROWS]
            )
            plain = seconds(lambda rows, net=net: net(rows)[:, 0].sum().backward(), X, [32, 512])
            exact = sum((g := x.flatten(1)) @ g.T for x in formed_gradients(net)(X[:ERROR_ROWS]).values())
            ratios = [seconds(peer, X, batches) / time]
        others = ask_peers(None if card else options.peers, "features", name)
        ratios += [others[peer] * len(X) / time if others.get(peer) else "-" for peer in ("TRAK", "dattri")]
        row(name, len(X), time, time / plain, *ratios, error(own, exact, X), error(peer, exact, X))
