"""The commands that play a whole consortium on one machine. Each imports what it needs when it runs."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from drdv_fl.cli import options as opt
from drdv_fl.cli.failure import clear_errors
from drdv_fl.cli.reading import items, read_tables
from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import ALPHA, DRAWS, MAX_DRAWS, MIN_ROWS, Basis, Split

if TYPE_CHECKING:
    from drdv_fl.rewards.policy import RewardPolicy

ROUNDS = 10

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path | None, opt.OUT] = None,
    budget: opt.Budget = "500000",
    currency: opt.Currency = "EUR",
    basis: Annotated[Basis, opt.BASIS] = "drge",
    method: opt.MethodOption = "deviation",
    seed: opt.Seed = 0,
) -> None:
    """Train, value and pay five simulated hospitals, one with shuffled labels. Runs offline."""
    with clear_errors():
        from drdv_fl.cli.run import run_rehearsal
        from drdv_fl.rewards.policy import RewardPolicy
        from drdv_fl.simulation.demo import demo_consortium

        policy = RewardPolicy(budget, currency, basis)
        out = out or Path(f"drdv-demo-{datetime.now():%Y%m%d-%H%M%S}")
        run_rehearsal(demo_consortium(seed), policy, out, method=method, seed=seed, rounds=ROUNDS, min_rows=MIN_ROWS)


@app.command()
def simulate(
    tables: opt.Tables,
    out: Annotated[Path, opt.OUT],
    party: Annotated[str | None, opt.PARTY] = None,
    patient: opt.Patient = None,
    target: opt.Target = None,
    time: opt.Time = None,
    budget: Annotated[str | None, opt.BUDGET] = None,
    currency: Annotated[str | None, opt.CURRENCY] = None,
    policy: Annotated[Path | None, opt.POLICY] = None,
    period: opt.Period = "",
    ledger: opt.LedgerOption = None,
    key: opt.Key = None,
    predictors: opt.Predictors = None,
    _features: opt.RefusedFeatures = None,
    exclude: opt.Exclude = None,
    allow_leak: opt.AllowLeak = None,
    task: opt.TaskOption = None,
    positive: opt.Positive = None,
    columns: opt.Columns = None,
    schema: opt.SchemaOption = None,
    min_rows: opt.MinRows = MIN_ROWS,
    method: opt.MethodOption = "deviation",
    basis: Annotated[Basis | None, opt.BASIS] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Rounds of FedAvg. They do not change the payouts.")] = ROUNDS,
    seed: opt.Seed = 0,
) -> None:
    """Train, value and pay the hospitals in your own table, as a rehearsal. Runs offline."""
    with clear_errors():
        if party is None and len(tables) == 1:
            raise InputError("Name the hospital column with --party, or give one file for each hospital.")
        rewards = _reward_policy(policy, budget, currency, basis)
        table = read_tables(
            tables,
            party=party,
            patient=patient,
            target=target,
            time=time,
            predictors=predictors,
            exclude=exclude,
            allow_leak=allow_leak,
            task=task,
            positive=positive,
            columns=columns,
            schema=schema,
        )
        # Only now, so that a mistake in the table is reported without waiting for torch and Flower.
        from drdv_fl.cli.run import run_rehearsal
        from drdv_fl.simulation.consortium import Consortium
        from drdv_fl.simulation.holdout import Holdout

        consortium = replace(Consortium.of(table), holdout=Holdout.of(table, seed))
        del table  # its text takes more memory than the arrays do
        run_rehearsal(
            consortium,
            rewards,
            out,
            method=method,
            seed=seed,
            rounds=rounds,
            min_rows=min_rows,
            period=period,
            ledger=ledger,
            key=key,
        )


@app.command()
def stress(
    tables: opt.Tables,
    target: opt.Target = None,
    time: opt.Time = None,
    party: Annotated[str | None, opt.PARTY] = None,
    patient: opt.Patient = None,
    budget: opt.Budget = "500000",
    currency: opt.Currency = "EUR",
    out: Annotated[Path | None, typer.Option(help="A folder for stress.csv.", metavar="DIR")] = None,
    predictors: opt.Predictors = None,
    _features: opt.RefusedFeatures = None,
    exclude: opt.Exclude = None,
    allow_leak: opt.AllowLeak = None,
    task: opt.TaskOption = None,
    positive: opt.Positive = None,
    columns: opt.Columns = None,
    schema: opt.SchemaOption = None,
    min_rows: opt.MinRows = MIN_ROWS,
    method: opt.MethodOption = "deviation",
    largest: Annotated[int | None, typer.Option(min=2, help="Keep only this many hospitals.")] = None,
    split: Annotated[Split | None, typer.Option(help="Deal the rows out to simulated hospitals.")] = None,
    rows: Annotated[list[str] | None, opt.list_option("Each simulated hospital's rows.", "N,N,...")] = None,
    alpha: Annotated[float | None, typer.Option(help=f"How even a label skew is. By default, {ALPHA}.")] = None,
    label_noise: Annotated[
        list[str] | None, opt.list_option("The per cent of each one's labels to shuffle.", "N,N,...")
    ] = None,
    specialist: Annotated[int, typer.Option(min=0, help="The rows of a simulated specialist.")] = 0,
    late_joiner: Annotated[int, typer.Option(min=0, help="The rows of a simulated late joiner.")] = 0,
    behaviours: Annotated[list[str] | None, opt.list_option("The ways of cheating to try. By default, all.")] = None,
    cheater: Annotated[str | None, typer.Option(help="Who cheats. By default, each in turn.", metavar="NAME")] = None,
    draws: Annotated[int, typer.Option(min=1, max=MAX_DRAWS, help="Samples of the rows to average over.")] = DRAWS,
    truth: Annotated[bool, typer.Option(help="Also compare with retraining on blocks of rows.")] = False,
    seed: opt.Seed = 0,
) -> None:
    """Show in money what each way of cheating would gain on your own table. Runs offline."""
    with clear_errors():
        if party is None and split is None and len(tables) == 1:
            raise InputError("Name the hospital column with --party, give a file for each, or simulate with --split.")
        from drdv_fl.cli.stress import HospitalOptions, run_stress
        from drdv_fl.rewards.policy import RewardPolicy
        from drdv_fl.simulation.consortium import Consortium

        policy = RewardPolicy(budget, currency)
        table = read_tables(
            tables,
            party=party,
            patient=patient,
            target=target,
            time=time,
            predictors=predictors,
            exclude=exclude,
            allow_leak=allow_leak,
            task=task,
            positive=positive,
            columns=columns,
            schema=schema,
        )
        consortium = Consortium.of(table).with_one_row_each(seed)
        del table  # its text takes more memory than the arrays do
        hospitals = HospitalOptions(
            split=split,
            rows=items(rows),
            alpha=alpha,
            label_noise=items(label_noise),
            specialist=specialist,
            late_joiner=late_joiner,
            largest=largest,
        )
        run_stress(
            consortium,
            hospitals,
            policy,
            out,
            method=method,
            behaviours=[name.lower() for name in items(behaviours)] or None,
            cheater=cheater,
            draws=draws,
            truth=truth,
            min_rows=min_rows,
            seed=seed,
        )


def _reward_policy(path: Path | None, budget: str | None, currency: str | None, basis: Basis | None) -> "RewardPolicy":
    """The policy from its file or from the options, which cannot be mixed."""
    from drdv_fl.rewards.policy import RewardPolicy

    if budget and currency and not path:
        return RewardPolicy(budget, currency, basis or "drge")
    if path and not (budget or currency or basis):
        return RewardPolicy.load(path)
    raise InputError("Give either --budget and --currency, or a --policy file that holds them and the basis.")
