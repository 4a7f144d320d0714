"""Running a rehearsal in a terminal: notes, progress, then the payouts."""

import logging
from pathlib import Path

from drdv_fl.cli.progress import plain_console, stages
from drdv_fl.report.folder import PAYOUTS, REPORT, prepare_folder, write_report
from drdv_fl.report.terminal import terminal_report
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.simulation.rehearsal import rehearse


def run_rehearsal(
    consortium: Consortium, policy: RewardPolicy, out: Path, *, seed: int, rounds: int, min_rows: int
) -> None:
    folder = prepare_folder(out)
    console = plain_console(consortium.notes)
    for logger in ("flwr", "drdv_fl"):
        logging.getLogger(logger).setLevel(logging.ERROR)  # the table gives each party's reason

    with stages() as show:
        result = rehearse(consortium, policy, seed=seed, rounds=rounds, min_rows=min_rows, progress=show)

    losses = [metrics["loss"] for metrics in result.train_metrics_clientapp.values()]
    training = f"FedAvg's training loss was {losses[0]:.3f} in round 1 and {losses[-1]:.3f} in round {rounds}."
    write_report(result.allocation, folder, notes=[*consortium.notes, training, f"Seed: {seed}."])
    console.print(training, terminal_report(result.allocation))
    console.print(f"Wrote {PAYOUTS} and {REPORT} to {folder}", soft_wrap=True)
