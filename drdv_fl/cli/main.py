"""The commands. Heavy imports wait until a command runs, so that --help is quick."""

import io
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from drdv_fl.cli import accounts, members
from drdv_fl.cli import options as opt
from drdv_fl.cli import tables as own_tables
from drdv_fl.cli.failure import clear_errors
from drdv_fl.cli.reading import items, read_tables
from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import ALPHA, DRAWS, MAX_DRAWS, MIN_ROWS, Basis, Split

ROUNDS = 10

# A traceback with local variables would print patients' rows.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(own_tables.app)
app.add_typer(members.app)
app.add_typer(accounts.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"drdv-fl {version('drdv-fl')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    """Value each hospital's data in a Flower federation, and split a reward by it."""
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"  # read when Flower is imported
    os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks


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
    target: opt.Target = None,
    budget: Annotated[str | None, opt.BUDGET] = None,
    currency: Annotated[str | None, opt.CURRENCY] = None,
    policy: Annotated[Path | None, opt.POLICY] = None,
    period: Annotated[str, typer.Option(help="What is being paid for, such as 2027.", metavar="NAME")] = "",
    ledger: opt.LedgerOption = None,
    key: opt.Key = None,
    features: opt.Features = None,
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
    given = locals()
    with clear_errors():
        if party is None and len(tables) == 1:
            raise InputError("Name the hospital column with --party, or give one file for each hospital.")
        from drdv_fl.rewards.policy import RewardPolicy

        if budget and currency and not policy:
            terms = RewardPolicy(budget, currency, basis or "drge")
        elif policy and not (budget or currency or basis):
            terms = RewardPolicy.load(policy)
        else:
            raise InputError("Give either --budget and --currency, or a --policy file that holds them and the basis.")
        from drdv_fl.simulation.consortium import Consortium

        consortium, settings = Consortium.of(read_tables(given)), {"seed": seed, "rounds": rounds, "min_rows": min_rows}
        from drdv_fl.cli.run import run_rehearsal

        run_rehearsal(consortium, terms, out, method=method, period=period, ledger=ledger, key=key, **settings)


@app.command()
def stress(
    tables: opt.Tables,
    target: opt.Target = None,
    party: Annotated[str | None, opt.PARTY] = None,
    budget: opt.Budget = "500000",
    currency: opt.Currency = "EUR",
    out: Annotated[Path | None, typer.Option(help="A folder for stress.csv.", metavar="DIR")] = None,
    features: opt.Features = None,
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
    given = locals()
    with clear_errors():
        if party is None and split is None and len(tables) == 1:
            raise InputError("Name the hospital column with --party, give a file for each, or simulate with --split.")
        from drdv_fl.cli.stress import Layout, run_stress
        from drdv_fl.rewards.policy import RewardPolicy
        from drdv_fl.simulation.consortium import Consortium

        policy, consortium = RewardPolicy(budget, currency), Consortium.of(read_tables(given))
        layout = Layout(split, items(rows), alpha, items(label_noise), specialist, late_joiner, largest)
        chosen = [name.lower() for name in items(behaviours)] or None
        settings = {"behaviours": chosen, "draws": draws, "truth": truth, "min_rows": min_rows}
        run_stress(consortium, layout, policy, out, method=method, seed=seed, cheater=cheater, **settings)
