"""The paper's two learners, each on one trial's training rows and held-out pool."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from sets import Setting
from torch import Tensor, nn

import drdv_fl

BATCH_ROWS = 128
POOL_BATCH_ROWS = 500
NTK_RIDGE = 0.1  # of the kernel's mean diagonal, as in `row_deviation`
DESCENT_STEPS = (0, 10, 100)


@dataclass
class Learner:
    setting: Setting
    X: Tensor
    Y: Tensor
    pool: Tensor
    pool_labels: Tensor
    seed: int


class KernelRidge(Learner):
    @cached_property
    def kernel(self) -> Tensor:
        return drdv_fl.RBF(self.setting.length_scale)(self.X, device=self.X.device)

    @cached_property
    def to_pool(self) -> Tensor:
        return drdv_fl.RBF(self.setting.length_scale)(self.pool, self.X, device=self.X.device)

    @property
    def ridge(self) -> float:
        return self.setting.ridge

    @property
    def epsilon(self) -> float:
        return 10 if self.X.ndim == 2 else 20

    def losses(self, subsets: Tensor) -> Tensor:
        """Of the model fitted to each subset of the rows, on the pool, (subsets, pool)."""
        alphas = self.kernel.new_zeros(len(self.X), len(subsets), self.Y.shape[1])
        for fit, rows in enumerate(subsets):
            system = self.kernel[rows[:, None], rows]
            system.diagonal().add_(self.ridge)
            alphas[rows, fit] = torch.cholesky_solve(self.Y[rows].double(), torch.linalg.cholesky(system))
        return (
            ((self.to_pool @ alphas.flatten(1)).view(-1, *alphas.shape[1:]) - self.pool_labels[:, None])
            .square()
            .sum(2)
            .T
        )

    def checkpoints(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The kernel and the residuals along gradient descent from zero."""
        residuals, rate = self.Y.double(), 1 / self.kernel.sum(1).max()
        for step in range(max(DESCENT_STEPS) + 1):
            if step in DESCENT_STEPS:
                yield self.kernel, residuals
            residuals = residuals - rate * (self.kernel @ residuals)


class Network(Learner):
    epsilon = 10

    @cached_property
    def net(self) -> nn.Module:
        torch.manual_seed(self.seed)
        inputs, outputs = self.X.shape[1], self.Y.shape[1]
        if self.X.ndim == 2:
            layers = [nn.Linear(inputs, 128, False), nn.ReLU(), nn.Linear(128, 128, False), nn.ReLU()]
            return nn.Sequential(*layers, nn.Linear(128, outputs, False)).to(self.X.device)
        layers = []
        for before, after in ((inputs, 16), (16, 32)):
            layers += [nn.Conv2d(before, after, 5, padding=2, bias=False), nn.ReLU(), nn.MaxPool2d(2)]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2 * self.X.shape[2] ** 2, outputs, False)).to(
            self.X.device
        )

    @cached_property
    def kernel(self) -> Tensor:
        return drdv_fl.ntk(self.net, self.X, device=self.X.device)

    @property
    def ridge(self) -> float:
        return NTK_RIDGE * float(self.kernel.diagonal().mean())

    def losses(self, subsets: Tensor) -> Tensor:
        if len(subsets) > 1 and self.X.ndim > 2 and not self.X.is_cuda:  # a CPU convolves one network faster
            return torch.cat([self.losses(subset) for subset in subsets.split(1)])
        *_, weights = self._training(subsets)
        batches = zip(self.pool.split(POOL_BATCH_ROWS), self.pool_labels.split(POOL_BATCH_ROWS), strict=True)
        with torch.no_grad():
            return torch.cat([(self._run(weights, X, None) - Y).square().mean(2) for X, Y in batches], dim=1).double()

    def checkpoints(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The empirical NTK and the residuals before, midway through and after training on all the rows."""
        net = copy.deepcopy(self.net)
        for epoch, weights in enumerate(self._training(torch.arange(len(self.X), device=self.X.device)[None])):
            if epoch in (0, self.setting.epochs // 2, self.setting.epochs):
                net.load_state_dict({name: value[0] for name, value in weights.items()})
                yield drdv_fl.ntk(net, self.X, device=self.X.device), (self.Y - net(self.X).detach()).double()

    def _training(self, subsets: Tensor) -> Iterator[dict[str, Tensor]]:
        """One network for each subset, side by side and from the same start. Yields each epoch's weights."""
        weights = {
            n: p.detach().expand(len(subsets), *p.shape).clone().requires_grad_()
            for n, p in self.net.named_parameters()
        }
        optimiser = torch.optim.SGD(weights.values(), self.setting.learning_rate)
        generator = torch.Generator().manual_seed(self.seed)
        yield weights
        for _ in range(self.setting.epochs):
            for rows in subsets[:, torch.randperm(subsets.shape[1], generator=generator)].split(BATCH_ROWS, dim=1):
                optimiser.zero_grad()
                # Every row has the same weight, also in a short last batch, which would else be a noisy last step.
                ((self._run(weights, self.X[rows], 0) - self.Y[rows]).square().mean(2).sum() / BATCH_ROWS).backward()
                optimiser.step()
            yield weights

    def _run(self, weights: dict[str, Tensor], X: Tensor, axis: int | None) -> Tensor:
        if X.ndim > 3 and len(next(iter(weights.values()))) == 1:
            own = {n: w[0].clone(memory_format=torch.channels_last) if w.ndim > 4 else w[0] for n, w in weights.items()}
            return torch.func.functional_call(self.net, own, X if axis is None else X[0])[None]
        return torch.vmap(lambda own, rows: torch.func.functional_call(self.net, own, rows), (0, axis))(weights, X)
