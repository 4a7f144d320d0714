"""Running a rehearsal in a terminal: notes, progress, then the payouts."""

import logging
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TaskID

from drdv_fl.report.folder import PAYOUTS, REPORT, prepare_folder, write_report
from drdv_fl.report.terminal import terminal_report
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.simulation.rehearsal import rehearse


def run_rehearsal(
    consortium: Consortium, policy: RewardPolicy, out: Path, *, seed: int, rounds: int, min_rows: int
) -> None:
    folder = prepare_folder(out)
    console = Console(markup=False, highlight=False, emoji=False)
    for note in consortium.notes:
        console.print(note)
    for logger in ("flwr", "drdv_fl"):
        logging.getLogger(logger).setLevel(logging.ERROR)  # the table gives each party's reason

    terminal = Console(stderr=True)
    with Progress(console=terminal, transient=True, disable=not terminal.is_terminal) as bars:
        tasks: dict[str, TaskID] = {}

        def show(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                for finished in tasks.values():
                    bars.update(finished, visible=False)
                terminal.print(f"{stage}...")
                tasks[stage] = bars.add_task("", total=total)
            bars.update(tasks[stage], completed=done)

        result = rehearse(consortium, policy, seed=seed, rounds=rounds, min_rows=min_rows, progress=show)

    losses = [metrics["loss"] for metrics in result.train_metrics_clientapp.values()]
    training = f"FedAvg's training loss was {losses[0]:.3f} in round 1 and {losses[-1]:.3f} in round {rounds}."
    write_report(result.allocation, folder, notes=[*consortium.notes, training, f"Seed: {seed}."])
    console.print(training, terminal_report(result.allocation))
    console.print(f"Wrote {PAYOUTS} and {REPORT} to {folder}", soft_wrap=True)
