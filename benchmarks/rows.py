"""The values of single rows, against the textbook route and a conic solver."""

from argparse import Namespace
from functools import partial

import cvxpy
import numpy as np
import torch
from consortia import Data
from networks import formed_gradients, paper_mlp
from timing import best_time, fresh, row, table

from drdv_fl import drge, row_deviation

EPSILON = 10


def textbook(net: torch.nn.Module, X: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    J = torch.cat([gradient.flatten(1) for gradient in formed_gradients(net)(X).values()], dim=1)
    K = (J @ J.T).double()
    ridge = 0.1 * K.diagonal().mean()
    B = torch.linalg.inv(K + ridge * torch.eye(len(K)))
    return (B @ y).abs() * (B.diagonal() - ridge * B.square().sum(0)).sqrt() / B.diagonal()


def conic(losses: np.ndarray) -> float:
    """Clarabel on the dual problem, which it solves faster than the primal one."""
    level = cvxpy.Variable()
    tail = cvxpy.norm(cvxpy.pos(losses - level)) * np.sqrt((1 + EPSILON) / len(losses))
    problem = cvxpy.Problem(cvxpy.Minimize(tail + level))
    return problem.solve(cvxpy.CLARABEL)


def many_rows(rows: int) -> float:
    X = torch.randn(rows, 8)
    return best_time(partial(row_deviation, paper_mlp(8, 1), X, X[:, 0] * X[:, 1]), 1)


def run(options: Namespace) -> None:
    torch.manual_seed(0)
    X, y = Data(options.data).housing() if options.data else (np.random.randn(3000, 8), np.random.randn(3000))
    X, y, net = torch.tensor(X[:3000]).float(), torch.tensor(np.array((y - y.mean()) / y.std())[:3000]), paper_mlp(8, 1)
    losses = np.random.default_rng(0).standard_normal(15_000) ** 2
    table("Single rows", "Work", "Time (s)", "Ratio", "Against", "Relative difference")
    for name, own, against, peer in [
        ("Deviation of 3,000 rows", partial(row_deviation, net, X, y), "the textbook", partial(textbook, net, X, y)),
        ("drge of 15,000 losses", partial(drge, losses, EPSILON), "Clarabel", partial(conic, losses)),
    ]:
        seconds, difference = best_time(own), np.linalg.norm(own() - peer()) / np.linalg.norm(own())
        row(name, seconds, best_time(peer, 3) / seconds, against, float(difference))
    table("Deviation through 1,024 features", "Rows", "Time (s)", "Peak memory (GB)")
    for rows in (100_000, 1_000_000):
        row(f"{rows:,}", *fresh(many_rows, rows))
