"""The part of each party's labels that out-of-bag predictions explain."""

import torch
from torch import Tensor

from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.methods.bagged.server.panel import Panel


def explained(panel: Panel) -> tuple[Tensor, Tensor]:
    """R2 and its standard error, both (parties,). The error is 0 for a party with one label.

    The predictors are the party's own out-of-bag learners and its peers' learners, weighted by their patients. They
    are blended by non-negative least squares, which for two predictors is the best of each alone and both together.
    """
    own = panel.own
    peers = panel.peers(panel.labels.rows)
    a = panel.correlation(own).clamp(min=0)
    b = panel.correlation(peers).clamp(min=0)
    between = panel.covariance(own, peers) / (panel.covariance(own, own) * panel.covariance(peers, peers)).sqrt()
    between = between.nan_to_num(0, 0, 0).clamp(min=0)
    both = (a.square() + b.square() - 2 * a * b * between) / (1 - between.square()).clamp(min=RULE.rounded_axis)
    found = torch.where((a > between * b) & (b > between * a), both, a.maximum(b).square()).clamp(max=1)

    # The blend was fitted to these rows, which explains about one observation's worth by chance.
    found = torch.where(panel.labels.varies, found - (1 - found) / panel.observations, 0)
    # A party's own R2 is too noisy to say how noisy it is, so the error is that of the consortium's.
    usual = (panel.labels.rows @ found / panel.labels.rows.sum()).clamp(min=0)
    variances = (4 * usual * (1 - usual) + 2 / panel.observations) / panel.observations
    return found, variances.sqrt() * panel.labels.varies


def recognised(panel: Panel) -> Tensor:
    """How far the peers that hold a party's classes find them among its patients, (parties,).

    It is 0 if their learners give those classes no more probability there than among their own patients, and 1 if
    they are certain. A party with one class has nothing else to show. It is NaN if no peer holds any of its classes.
    """
    parts = panel.labels.means
    at_home = parts @ parts.T  # for each judge, the part of each peer's patients that are of its classes
    at_judge = (panel.means[:, :-1] * parts[:, None]).sum(2)
    weights = panel.peers(panel.labels.rows) * at_home
    return (weights * (at_judge - at_home)).sum(1) / (weights * (1 - at_home)).sum(1)
