"""Running a stress test in a terminal."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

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
ROWS = (100, 200, 400, 700, 1000)  # of the simulated hospitals, without --rows


@dataclass(frozen=True)
class HospitalOptions:
    """The options of `drdv-fl stress` that say which hospitals take part, as the user typed them."""

    split: Split | None
    rows: Sequence[str]
    alpha: float | None
    label_noise: Sequence[str]  # per cent
    specialist: int
    late_joiner: int
    largest: int | None

    def population(self, consortium: Consortium, seed: int) -> Population:
        """The table's own hospitals or, with `split`, simulated ones. Raises InputError if the options conflict."""
        if self.split is None:
            return self._own_hospitals(consortium)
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
            task=consortium.labels.task,
        )

    def _own_hospitals(self, consortium: Consortium) -> Population:
        if self.rows or self.alpha or self.label_noise or self.specialist or self.late_joiner:
            raise InputError(
                "--rows, --alpha, --label-noise, --specialist and --late-joiner describe a simulated split. "
                "Add --split."
            )
        sizes = Counter({name: len(y) for name, (_, y) in consortium.parties.items()})
        kept = sorted(name for name, _ in sizes.most_common(self.largest))
        return natural_sites({name: consortium.parties[name] for name in kept}, task=consortium.labels.task)


def _whole_numbers(words: Sequence[str], option: str) -> list[int]:
    if not all(word.isdecimal() and len(word) < 10 for word in words):
        raise InputError(f"{option} must be whole numbers, such as 10,20,40. Got {','.join(words)!r:.80}.")
    return list(map(int, words))


def run_stress(
    consortium: Consortium,
    hospitals: HospitalOptions,
    policy: RewardPolicy,
    out: Path | None,
    *,
    method: MethodName,
    behaviours: Sequence[str] | None,
    cheater: str | None,
    draws: int,
    truth: bool,
    min_rows: int,
    seed: int,
) -> None:
    """Run `stress_test` with the method's default model, and print its findings in the policy's currency.

    With `out`, every trial is written to a CSV file in that folder. The keyword arguments are the command's options.
    """
    population = hospitals.population(consortium, seed)
    folder = prepare_folder(out, [TRIALS]) if out else None
    origin = f"are simulated, split by {hospitals.split}" if hospitals.split else "are the table's own"
    sizes = ", ".join(f"{name} {rows:,}" for name, rows in population.rows.items())
    console = plain_console([*consortium.notes, f"The hospitals {origin}. Their rows in each draw: {sizes}."])

    model = method_named(method).default_model(consortium.inputs, population.classes)
    if cheater:
        spellings = {folded(name): name for name in population.rows}
        cheater = spellings.get(folded(cheater), cheater)
    with stages() as show:
        result = stress_test(
            model,
            population,
            behaviours=behaviours,
            cheater=cheater,
            draws=draws,
            truth=truth,
            seed=seed,
            min_rows=min_rows,
            progress=partial(show, "Valuing each way of cheating"),
        )
    console.print(findings(result, population, policy, cheater))
    if folder:
        write_files(folder, {TRIALS: trials_csv(result, policy).encode()})
        console.print(f"Wrote {TRIALS} to {folder}", soft_wrap=True)
