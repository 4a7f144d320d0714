"""Running a rehearsal in a terminal: notes, progress, then the payouts."""

from pathlib import Path

from drdv_fl.cli.comparison import show_comparison
from drdv_fl.cli.progress import only_errors, plain_console, stages
from drdv_fl.cli.show import show_entry
from drdv_fl.ledger.ledger import ledger_for
from drdv_fl.methods.registry import MethodName
from drdv_fl.report.reruns import prepare_run_folder, set_draft_aside
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.simulation.consortium import Consortium
from drdv_fl.simulation.rehearsal import compare_models, rehearse


def run_rehearsal(
    consortium: Consortium,
    policy: RewardPolicy,
    out: Path,
    *,
    method: MethodName,
    seed: int,
    rounds: int,
    min_rows: int,
    period: str = "",
    ledger: Path | None = None,
    key: Path | None = None,
) -> None:
    """Train, value and pay a consortium in this process, record the draft, and write its outputs to `out`.

    The keyword arguments are the options of `drdv-fl simulate`.
    """
    book = ledger_for(out, ledger, key)
    folder = prepare_run_folder(out)
    notes = [*consortium.notes, f"Seed: {seed}."]
    console = plain_console(consortium.notes)

    # The table gives each party's reason, so the log need not.
    with only_errors("flwr"), only_errors("drdv_fl"), stages() as show:
        result = rehearse(
            consortium,
            policy,
            method=method,
            rounds=rounds,
            seed=seed,
            min_rows=min_rows,
            progress=show,
            period=period,
            ledger=book,
            notes=notes,
        )

    if result.model:
        console.print(f"The federation's model is the union of {len(result.model.parties)} hospitals' forests.")
    losses = [metrics["loss"] for metrics in result.train_metrics_clientapp.values()]
    if losses:
        console.print(f"FedAvg's training loss was {losses[0]:.3f} in round 1 and {losses[-1]:.3f} in round {rounds}.")
    # The strategy only logs a failure to record. Trying again here raises it.
    entry = result.entry or book.record(result.allocation, notes=notes, sources=result.sources)
    set_draft_aside(folder)
    if consortium.holdout:
        comparisons = compare_models(consortium, result, method=method, seed=seed, rounds=rounds)
        show_comparison(console, comparisons, consortium.labels.metric, len(consortium.parties), folder)
    show_entry(book, entry, folder)
