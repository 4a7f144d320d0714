"""The stress test over several draws, and its result."""

import math
from collections.abc import Callable, Sequence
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
from drdv_fl.stress.truth import Figures, Retraining, block_rows, misplaced, rank_correlation, self_agreement


@dataclass(frozen=True)
class Payoff:
    """What one behaviour earns over all draws, for the parties that take part in it together.

    Attributes
    ----------
    honest, share, held : float
        The mean parts of the pot that they earn when honest, that they are paid when they cheat, and that is held
        when they cheat.
    ratio, worst_ratio : float
        The mean and the largest of share / honest.
    flagged : int
        The number of draws in which a flag was raised.
    """

    honest: float
    share: float
    held: float
    ratio: float
    worst_ratio: float
    flagged: int

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Payoff":
        """From a behaviour's trial in each draw."""
        ratios = [trial.share / trial.honest for trial in trials]
        return cls(
            honest=fmean(trial.honest for trial in trials),
            share=fmean(trial.share for trial in trials),
            held=fmean(trial.held for trial in trials),
            ratio=fmean(ratios),
            worst_ratio=max(ratios),
            flagged=sum(bool(trial.flags) for trial in trials),
        )


@dataclass(frozen=True)
class StressResult:
    """Each list has one item for each draw.

    Attributes
    ----------
    honest : list of Valuation
        The valuation in which nobody cheats.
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
    def outcomes(self) -> dict[str, Payoff]:
        """What each behaviour earns over all draws."""
        return {behaviour: Payoff.of(trials) for behaviour, trials in self.trials.items()}

    @property
    def truth_distance(self) -> float:
        """The mean part of the pot that the honest shares misplace, against the truth; NaN without one."""
        return self._against_truth(misplaced, [valuation.shares for valuation in self.honest])

    @property
    def rows_distance(self) -> float:
        """The same for the split by rows."""
        return self._against_truth(misplaced, [valuation.rows for valuation in self.honest])

    @property
    def truth_correlation(self) -> float:
        """The mean rank correlation of the honest shares with the truth; NaN without one."""
        return self._against_truth(rank_correlation, [valuation.shares for valuation in self.honest])

    @property
    def truth_agreement(self) -> float:
        """The truth's mean rank correlation with itself between draws. No rule can be expected to track it better."""
        return self_agreement(self.truth)

    def _against_truth(self, compare: Callable[[Figures, Figures], float], splits: Sequence[Figures]) -> float:
        """The mean over the draws of `compare` on a draw's split and its truth; NaN without a truth."""
        if not self.truth:
            return math.nan
        return fmean(compare(split, truth) for split, truth in zip(splits, self.truth, strict=True))


def applicable(population: Population, model: Any) -> list[str]:
    """The names of the behaviours that suit the outcome, and that leave a number of parties which can be valued."""
    max_parties = method_for_model(model).max_parties
    names = []
    for name, behaviour in BEHAVIOURS.items():
        if behaviour.needs_unit and not population.labels.has_unit:
            continue
        parties = len(population.rows) + behaviour.added_parties
        if behaviour.added_parties and not 2 <= parties <= max_parties:
            continue
        names.append(name)
    return names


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
    draws : int
        How many times the parties' rows are sampled and valued.
    truth : bool
        Also retrain the network on about 500 coalitions of equal blocks of rows, in each draw.
    seed : int
        Fixes the draws, the networks' weights and the cheating.
    features, min_rows : int
        As in `value_parties`.
    progress : callable
        Called with the steps that are done and the steps in all.

    Returns
    -------
    StressResult
        Its figures are parts of the pot, from 0 to 1.

    Raises
    ------
    InputError
        If a setting does not suit the population or the model, or if `cheater` is not paid even when honest.
    """
    chosen = _chosen_behaviours(behaviours, applicable(population, model))
    if cheater is not None and cheater not in population.patients:
        raise InputError(f"No party is named {cheater!r}. The parties are {list(population.patients)!r:.400}.")
    if isinstance(model, nn.Module):
        raise InputError("model must be a factory, such as the network's class, since it is trained afresh.")
    if not 1 <= draws <= MAX_DRAWS:
        raise InputError(f"draws must be from 1 to {MAX_DRAWS}, got {draws}.")
    if truth:
        block_rows(list(population.rows.values()))  # raises before any work if the parties cannot be cut into blocks

    result = StressResult(honest=[], trials={name: [] for name in chosen}, truth=[], joining=[], reseeding=[])
    steps = len(chosen) + 1  # in each draw: the honest valuation, and each behaviour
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
            retraining = Retraining(trainable(model, bench.draw), bench.draw, seed + turn)
            result.truth.append(retraining.values())
        if population.late_joiner:
            before_joining = bench.without(population.late_joiner)
            result.joining.append(misplaced(before_joining.shares, bench.honest.shares))
    return result


def _chosen_behaviours(asked: Sequence[str] | None, known: list[str]) -> list[str]:
    """Each of the `asked` behaviours once, or by default all the `known` ones."""
    if asked is None:
        return known
    chosen = list(dict.fromkeys(asked))
    for name in chosen:
        if name not in known:
            raise InputError(f"No behaviour for this task is named {name!r}. Choose from: {', '.join(known)}.")
    return chosen


def draw_bench(
    model: Any,
    population: Population,
    seed: int,
    turn: int,
    features: int = FEATURES,
    min_rows: int = MIN_ROWS,
) -> Bench:
    """The bench of draw number `turn`, counted from 0. Each has its own patients and its own seed for the network."""
    generator = np.random.default_rng([seed % 2**64, turn])
    draw = population.draw(generator)
    bench_seed = int(generator.integers(2**31))
    return Bench(model, draw, bench_seed, features, min_rows)
