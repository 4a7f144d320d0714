"""Running a stress test in a terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from drdv_fl.cli.progress import plain_console, stages
from drdv_fl.default_models import forest, network
from drdv_fl.errors import InputError
from drdv_fl.limits import Method, Split
from drdv_fl.report.folder import prepare_folder, write_files
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.spelling import folded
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
    specialist: int
    late_joiner: int
    largest: int | None

    def population(self, consortium: Consortium, seed: int) -> Population:
        if self.split is None:
            if self.rows or self.specialist or self.late_joiner:
                raise InputError("--rows, --specialist and --late-joiner describe a simulated split. Add --split.")
            names = sorted(consortium.parties, key=lambda name: -len(consortium.parties[name][1]))[: self.largest]
            return natural_sites({name: consortium.parties[name] for name in sorted(names)})
        if self.largest:
            raise InputError("--largest chooses among the table's own hospitals, so it cannot go with --split.")
        if not all(count.isdecimal() and len(count) < 10 for count in self.rows):
            raise InputError(f"--rows must be whole numbers, such as 100,200,400. Got {','.join(self.rows)!r:.80}.")
        rows, extras = (
            list(map(int, self.rows or ROWS)),
            {"specialist": self.specialist, "late_joiner": self.late_joiner},
        )
        return split_table(*pooled(consortium.parties), rows, by=self.split, seed=seed, **extras)


def run_stress(
    consortium: Consortium,
    layout: Layout,
    policy: RewardPolicy,
    out: Path | None,
    *,
    method: Method,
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
    model = forest(bool(classes)) if method == "data-oob" else partial(network, consortium.inputs, classes or 1)
    cheater = cheater and {folded(name): name for name in population.rows}.get(folded(cheater), cheater)
    with stages() as show:
        progress = partial(show, "Valuing each way of cheating")
        result = stress_test(model, population, seed=seed, cheater=cheater, progress=progress, **settings)
    console.print(findings(result, population, policy, cheater))
    if folder:
        write_files(folder, {TRIALS: trials_csv(result, policy).encode()})
        console.print(f"Wrote {TRIALS} to {folder}", soft_wrap=True)
