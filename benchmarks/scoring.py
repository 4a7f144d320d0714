"""The exact kernel and the gains, each against the textbook route, on seeded synthetic rows."""

from functools import partial

import numpy as np
import torch
from features import paper_mlp
from timing import best_time, machine, synthetic_parties

from drdv_fl import ntk
from drdv_fl.contributions.scoring import value_summaries
from drdv_fl.identity.secret import Secret
from drdv_fl.limits import FEATURES
from drdv_fl.summary.build import Recipe, summarise


def kernel() -> None:
    net, X = paper_mlp(8, 1), torch.randn(3000, 8)
    weights = {name: p.detach() for name, p in net.named_parameters()}
    jacobian = torch.func.jacrev(lambda values, row: torch.func.functional_call(net, values, row)[0])

    def textbook() -> torch.Tensor:
        J = torch.cat([g.flatten(1) for g in torch.func.vmap(jacobian, (None, 0))(weights, X).values()], dim=1)
        return J @ J.T

    own, peer = best_time(partial(ntk, net, X, device="cpu")), best_time(textbook, 2)
    print(f"ntk, 3,000 rows: {own:.2f} s, {peer / own:.1f} times as fast as vmap(jacrev) and J J'")


def gains() -> None:
    parties = synthetic_parties(np.geomspace(100, 5000, 12).astype(int))
    recipe, secret = Recipe(partial(paper_mlp, 20, 2), device="cpu"), Secret.for_rehearsal(0)
    summaries = {name: summarise(lambda data=data: data, recipe, secret, "") for name, data in parties.items()}
    value = partial(value_summaries, summaries, rehearsal=True, device="cpu")

    gram = next(iter(summaries.values())).gram()
    system, labels = gram[:FEATURES, :FEATURES] + torch.eye(FEATURES), gram[:FEATURES, -2:]
    peer = 2**12 * best_time(lambda: torch.cholesky_solve(labels, torch.linalg.cholesky(system)), 20)
    own, sampled, exact = best_time(value, 2), value().shares, value(coalitions=2**12).shares
    moved = sum(abs(sampled[name] - exact[name]) for name in exact) / 2
    print(
        f"scoring, 12 parties: {own:.1f} s, {peer / own:.1f} times as fast as one Cholesky solve for each coalition; "
        f"sampling moved {moved:.2%} of the pot"
    )


if __name__ == "__main__":
    print(machine())
    torch.manual_seed(0)
    kernel()
    gains()
