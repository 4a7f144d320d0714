"""Other ways to value the parties of a federation, from the updates of one FedAvg run.

CGSV follows Xu et al. (NeurIPS 2021), FedCE Jiang et al. (CVPR 2023), and per-round Shapley the idea of GTG-Shapley
(Liu et al., 2022), here exact instead of truncated. Only the last needs a validation set.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, normalize
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from drdv_fl.rule.games import draw_coalitions, semivalues
from drdv_fl.stress.learner import Learner
from drdv_fl.stress.population import Draw, Rows

ROUNDS = 20
BATCH_ROWS = 32
LEARNING_RATE = 0.05
VALIDATION_ROWS = 100  # from each party's held-out patients


def update_scores(
    model: Callable[[], nn.Module], draw: Draw, seed: int, rounds: int = ROUNDS
) -> dict[str, dict[str, float]]:
    learner, parties = Learner(model, draw), list(draw.parties.values())
    net, generator = learner.fresh(seed), np.random.default_rng(seed)
    rows = torch.tensor([float(len(y)) for _, y in parties])
    strata = draw_coalitions(len(rows), 2 ** len(rows), generator, torch.device("cpu"))
    validation = tuple(np.concatenate([part[i][:VALIDATION_ROWS] for part in draw.held_out.values()]) for i in (0, 1))

    def loss(weights: Tensor, data: Rows) -> Tensor:
        vector_to_parameters(weights, net.parameters())
        return learner.losses(net, data).mean()

    def local_update(weights: Tensor, data: Rows) -> Tensor:
        vector_to_parameters(weights.clone(), net.parameters())
        X, y = torch.from_numpy(data[0]), learner.targets(data[1])
        optimiser = torch.optim.SGD(net.parameters(), lr=LEARNING_RATE)
        for batch in torch.from_numpy(generator.permutation(len(y))).split(BATCH_ROWS):
            optimiser.zero_grad()
            learner.objective(net(X[batch]), y[batch]).backward()
            nn.utils.clip_grad_norm_(net.parameters(), 5.0)
            optimiser.step()
        return parameters_to_vector(net.parameters()).detach() - weights

    def averaged(members: Tensor, updates: Tensor) -> Tensor:
        return normalize(members.float() * rows, p=1, dim=-1) @ updates

    def play_round(weights: Tensor) -> tuple[Tensor, Tensor]:
        updates = torch.stack([local_update(weights, data) for data in parties])
        everyone = torch.ones(len(rows))
        others = averaged(1 - everyone.diag(), updates)
        cgsv = cosine_similarity(updates, averaged(everyone, normalize(updates)))
        errors = torch.stack([loss(weights + step, data) for step, data in zip(others, parties, strict=True)])
        fedce = normalize(1 - cosine_similarity(updates, others), p=1, dim=0) * normalize(errors, p=1, dim=0)

        def worth(members: Tensor) -> Tensor:
            with torch.no_grad():
                return -torch.stack([loss(weights + step, validation) for step in averaged(members, updates)]).double()

        per_round = semivalues(lambda members: worth(members)[:, None], strata).shapley[:, 0]
        return weights + averaged(everyone, updates), torch.stack([cgsv, fedce, per_round])

    weights, totals = parameters_to_vector(net.parameters()).detach(), torch.zeros(3, len(rows))
    for _ in range(rounds):
        weights, scores = play_round(weights)
        totals += scores
    names = ["CGSV", "FedCE", "per-round Shapley"]
    return {name: dict(zip(draw.parties, row, strict=True)) for name, row in zip(names, totals.tolist(), strict=True)}
