"""The stress test over several draws, and its result."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from torch import nn

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import DRAWS, FEATURES, MAX_DRAWS, MIN_ROWS
from drdv_fl.methods.registry import method_for_model
from drdv_fl.rule.valuation import Valuation
from drdv_fl.stress.behaviours import BEHAVIOURS
from drdv_fl.stress.population import Population
from drdv_fl.stress.trials import Bench, Trial, trainable
from drdv_fl.stress.truth import Retraining, block_rows, misplaced, rank_correlation, self_agreement


@dataclass(frozen=True)
class Outcome:
    """One behaviour over all draws. The shares are means, for the parties that took part together."""

    honest: float
    share: float
    held: float
    ratio: float  # the mean of share / honest
    worst_ratio: float
    flagged: int  # the draws in which a flag was raised

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Outcome":
        ratios = [trial.share / trial.honest for trial in trials]
        honest, share, held = np.mean([(trial.honest, trial.share, trial.held) for trial in trials], axis=0).tolist()
        return cls(honest, share, held, fmean(ratios), max(ratios), sum(bool(t.flags) for t in trials))


@dataclass(frozen=True)
class StressResult:
    """Each list has one item for each draw.

    Attributes
    ----------
    honest : list of Valuation
    trials : dict of list of Trial
        By behaviour. `outcomes` sums them up.
    truth : list of dict
        Each party's value by retraining. Empty unless it was asked for.
    joining : list of float
        The part of the pot that moves among the others when the late joiner comes. Empty if there is none.
    reseeding : list of float
        The part of the pot that another seed moves.
    """

    honest: list[Valuation]
    trials: dict[str, list[Trial]]
    truth: list[dict[str, float]]
    joining: list[float]
    reseeding: list[float]

    @property
    def outcomes(self) -> dict[str, Outcome]:
        return {behaviour: Outcome.of(trials) for behaviour, trials in self.trials.items()}

    @property
    def truth_distance(self) -> float:
        """The mean part of the pot that the honest shares misplace, against the truth; NaN without one."""
        return self._mean_distance([valuation.shares for valuation in self.honest])

    @property
    def rows_distance(self) -> float:
        """The same for the split by rows."""
        return self._mean_distance([valuation.rows for valuation in self.honest])

    def _mean_distance(self, splits: Sequence[Mapping[str, float]]) -> float:
        return fmean([misplaced(split, truth) for split, truth in zip(splits, self.truth, strict=False)] or [np.nan])

    @property
    def truth_correlation(self) -> float:
        """The mean rank correlation of the honest shares with the truth; NaN without one."""
        pairs = zip(self.honest, self.truth, strict=False)
        return fmean([rank_correlation(valuation.shares, truth) for valuation, truth in pairs] or [np.nan])

    @property
    def truth_agreement(self) -> float:
        """The truth's mean rank correlation with itself between draws. No rule can track a truth that wobbles."""
        return self_agreement(self.truth)


def applicable(population: Population, model: Any) -> list[str]:
    """The behaviours that suit the task, and that leave a number of parties which can be valued."""
    most = method_for_model(model).max_parties
    return [
        name
        for name, behaviour in BEHAVIOURS.items()
        if not (behaviour.regression_only and population.classes)
        and (not behaviour.joining or 2 <= len(population.rows) + behaviour.joining <= most)
    ]


def stress_test(
    model: Any,
    population: Population,
    *,
    behaviours: Sequence[str] | None = None,
    cheater: str | None = None,
    draws: int = DRAWS,
    truth: bool = False,
    seed: int = 0,
    features: int = FEATURES,
    min_rows: int = MIN_ROWS,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> StressResult:
    """Measure what each way of cheating would gain.

    Parameters
    ----------
    model : callable, Kernel or bagged model
        A factory of networks with one output for regression, and else one for each class. A bagged model is valued
        by Data-OOB.
    population : Population
        From `natural_sites` or `split_table`.
    behaviours : sequence of str or None
        By default, all that apply to the task.
    cheater : str or None
        By default the parties take turns, one in each draw.
    truth : bool
        Also retrain the network on about 500 coalitions of equal blocks of rows, in each draw.
    progress : callable
        Called with the steps that are done and the steps in all.
    """
    known = applicable(population, model)
    chosen = known if behaviours is None else list(dict.fromkeys(behaviours))
    if unknown := [name for name in chosen if name not in known]:
        raise InputError(f"No behaviour for this task is named {unknown[0]!r}. Choose from: {', '.join(known)}.")
    if cheater is not None and cheater not in population.patients:
        raise InputError(f"No party is named {cheater!r}. The parties are {list(population.patients)!r:.400}.")
    if isinstance(model, nn.Module):
        raise InputError("model must be a factory, such as the network's class, since it is trained afresh.")
    if not 1 <= draws <= MAX_DRAWS:
        raise InputError(f"draws must be from 1 to {MAX_DRAWS}, got {draws}.")
    if truth:
        block_rows(list(population.rows.values()))

    result, steps = StressResult([], {name: [] for name in chosen}, [], [], []), len(chosen) + 1
    for turn in range(draws):
        progress(turn * steps, draws * steps)
        bench = draw_bench(model, population, seed, turn, features, min_rows)
        result.honest.append(bench.honest)
        if cheater is not None and not bench.honest.shares[cheater]:
            raise InputError(f"{cheater!r} is not paid even when honest. {bench.honest.reasons[cheater]}")
        for step, name in enumerate(chosen, start=1):
            progress(turn * steps + step, draws * steps)
            result.trials[name].append(bench.attempt(name, cheater or bench.cheater(turn, draws)))
        result.reseeding.append(bench.reseeded())
        if truth:
            result.truth.append(Retraining(trainable(model, bench.draw), bench.draw, seed + turn).values())
        if population.late_joiner:
            result.joining.append(misplaced(bench.without(population.late_joiner).shares, bench.honest.shares))
    return result


def draw_bench(
    model: Any,
    population: Population,
    seed: int,
    turn: int,
    features: int = FEATURES,
    min_rows: int = MIN_ROWS,
) -> Bench:
    """Each turn has its own patients and its own network seed."""
    generator = np.random.default_rng([seed % 2**64, turn])
    return Bench(model, population.draw(generator), int(generator.integers(2**31)), features, min_rows)
