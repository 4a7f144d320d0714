"""Running a stress test in a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from drdv_fl.cli.progress import plain_console, stages
from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import ALPHA, Split
from drdv_fl.definitions.spelling import folded
from drdv_fl.methods.registry import MethodName, method_named
from drdv_fl.report.folder import prepare_folder, write_files
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.stress.findings import findings, trials_csv
from drdv_fl.stress.population import Population, pooled
from drdv_fl.stress.runner import stress_test
from drdv_fl.stress.splits import natural_sites, split_table

TRIALS = "stress.csv"
ROWS = (100, 200, 400, 700, 1000)


@dataclass(frozen=True)
class Layout:
    """How a table becomes a consortium, as the user typed it."""

    split: Split | None
    rows: Sequence[str]
    alpha: float | None
    label_noise: Sequence[str]
    specialist: int
    late_joiner: int
    largest: int | None

    def population(self, consortium: Consortium, seed: int) -> Population:
        if self.split is None:
            if self.rows or self.alpha or self.label_noise or self.specialist or self.late_joiner:
                raise InputError(
                    "--rows, --alpha, --label-noise, --specialist and --late-joiner describe a simulated split. "
                    "Add --split."
                )
            names = sorted(consortium.parties, key=lambda name: -len(consortium.parties[name][1]))[: self.largest]
            return natural_sites({name: consortium.parties[name] for name in sorted(names)})
        if self.largest:
            raise InputError("--largest chooses among the table's own hospitals, so it cannot go with --split.")
        if self.alpha is not None and self.split != "label-skew":
            raise InputError("--alpha belongs to --split label-skew.")
        return split_table(
            *pooled(consortium.parties),
            _whole_numbers(self.rows, "--rows") or ROWS,
            by=self.split,
            alpha=ALPHA if self.alpha is None else self.alpha,
            label_noise=[percent / 100 for percent in _whole_numbers(self.label_noise, "--label-noise")],
            specialist=self.specialist,
            late_joiner=self.late_joiner,
            seed=seed,
        )


def _whole_numbers(words: Sequence[str], option: str) -> list[int]:
    if not all(word.isdecimal() and len(word) < 10 for word in words):
        raise InputError(f"{option} must be whole numbers, such as 10,20,40. Got {','.join(words)!r:.80}.")
    return list(map(int, words))


def run_stress(
    consortium: Consortium,
    layout: Layout,
    policy: RewardPolicy,
    out: Path | None,
    *,
    method: MethodName,
    seed: int,
    cheater: str | None,
    **settings: Any,
) -> None:
    population = layout.population(consortium, seed)
    folder = out and prepare_folder(out, [TRIALS])
    origin = f"are simulated, split by {layout.split}" if layout.split else "are the table's own"
    sizes = ", ".join(f"{name} {rows:,}" for name, rows in population.rows.items())
    console = plain_console([*consortium.notes, f"The hospitals {origin}. Their rows in each draw: {sizes}."])

    classes = population.classes
    model = method_named(method).default_model(consortium.inputs, classes)
    cheater = cheater and {folded(name): name for name in population.rows}.get(folded(cheater), cheater)
    with stages() as show:
        progress = partial(show, "Valuing each way of cheating")
        result = stress_test(model, population, seed=seed, cheater=cheater, progress=progress, **settings)
    console.print(findings(result, population, policy, cheater))
    if folder:
        write_files(folder, {TRIALS: trials_csv(result, policy).encode()})
        console.print(f"Wrote {TRIALS} to {folder}", soft_wrap=True)
