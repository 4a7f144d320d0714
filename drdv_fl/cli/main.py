"""The commands. Heavy imports wait until a command runs, so that --help is quick."""

import csv
import io
import os
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from drdv_fl.cli import accounts, members
from drdv_fl.cli import options as opt
from drdv_fl.cli.failure import clear_errors
from drdv_fl.errors import InputError
from drdv_fl.limits import DRAWS, MAX_DRAWS, MIN_ROWS

if TYPE_CHECKING:
    from drdv_fl.simulation.consortium import Consortium

ROUNDS = 10

# A traceback with local variables would print patients' rows.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(members.app)
app.add_typer(accounts.app)


@app.callback()
def main() -> None:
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
    basis: Annotated[opt.Basis, opt.BASIS] = opt.Basis.drge,
    seed: opt.Seed = 0,
) -> None:
    """Train, value and pay five simulated hospitals, one with shuffled labels. Runs offline."""
    with clear_errors():
        from drdv_fl.cli.run import run_rehearsal
        from drdv_fl.rewards.policy import RewardPolicy
        from drdv_fl.simulation.demo import demo_consortium

        policy = RewardPolicy(budget, currency, basis.value)
        out = out or Path(f"drdv-demo-{datetime.now():%Y%m%d-%H%M%S}")
        run_rehearsal(demo_consortium(seed), policy, out, seed=seed, rounds=ROUNDS, min_rows=MIN_ROWS)


@app.command()
def simulate(
    table: opt.TableArgument,
    party: Annotated[str, opt.PARTY],
    target: opt.Target,
    out: Annotated[Path, opt.OUT],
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
    min_rows: opt.MinRows = MIN_ROWS,
    method: Annotated[opt.Method, typer.Option(help="How the data is valued.")] = opt.Method.deviation,
    basis: Annotated[opt.Basis | None, opt.BASIS] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Rounds of FedAvg. They do not change the payouts.")] = ROUNDS,
    seed: opt.Seed = 0,
) -> None:
    """Train, value and pay the hospitals in your own table, as a rehearsal. Runs offline."""
    with clear_errors():
        from drdv_fl.cli.run import run_rehearsal
        from drdv_fl.rewards.policy import RewardPolicy

        if budget and currency and not policy:
            terms = RewardPolicy(budget, currency, (basis or opt.Basis.drge).value)
        elif policy and not (budget or currency or basis):
            terms = RewardPolicy.load(policy)
        else:
            raise InputError("Give either --budget and --currency, or a --policy file that holds them and the basis.")
        consortium = _read(table, party, target, features, exclude, allow_leak, task, positive)
        settings = {"seed": seed, "rounds": rounds, "min_rows": min_rows}
        run_rehearsal(consortium, terms, out, period=period, ledger=ledger, key=key, **settings)


@app.command()
def stress(
    table: opt.TableArgument,
    target: opt.Target,
    party: Annotated[str | None, opt.PARTY] = None,
    budget: opt.Budget = "500000",
    currency: opt.Currency = "EUR",
    out: Annotated[Path | None, typer.Option(help="A folder for stress.csv.", metavar="DIR")] = None,
    features: opt.Features = None,
    exclude: opt.Exclude = None,
    allow_leak: opt.AllowLeak = None,
    task: opt.TaskOption = None,
    positive: opt.Positive = None,
    min_rows: opt.MinRows = MIN_ROWS,
    largest: Annotated[int | None, typer.Option(min=2, help="Keep only this many hospitals.")] = None,
    split: Annotated[opt.Split | None, typer.Option(help="Deal the rows out to simulated hospitals.")] = None,
    rows: Annotated[list[str] | None, opt.list_option("Each simulated hospital's rows.", "N,N,...")] = None,
    specialist: Annotated[int, typer.Option(min=0, help="The rows of a simulated specialist.")] = 0,
    late_joiner: Annotated[int, typer.Option(min=0, help="The rows of a simulated late joiner.")] = 0,
    behaviours: Annotated[list[str] | None, opt.list_option("The ways of cheating to try. By default, all.")] = None,
    cheater: Annotated[str | None, typer.Option(help="Who cheats. By default, each in turn.", metavar="NAME")] = None,
    draws: Annotated[int, typer.Option(min=1, max=MAX_DRAWS, help="Samples of the rows to average over.")] = DRAWS,
    truth: Annotated[bool, typer.Option(help="Also compare with retraining on every coalition.")] = False,
    seed: opt.Seed = 0,
) -> None:
    """Show in money what each way of cheating would gain on your own table. Runs offline."""
    with clear_errors():
        if party is None and split is None:
            raise InputError("Name the hospital column with --party, or simulate hospitals with --split.")
        from drdv_fl.cli.stress import Layout, run_stress
        from drdv_fl.rewards.policy import RewardPolicy

        policy, by = RewardPolicy(budget, currency), cast(Any, split and split.value)
        consortium = _read(table, party, target, features, exclude, allow_leak, task, positive)
        layout = Layout(by, _items(rows), specialist, late_joiner, largest)
        chosen = [name.lower() for name in _items(behaviours)] or None
        settings = {"behaviours": chosen, "draws": draws, "truth": truth, "min_rows": min_rows}
        run_stress(consortium, layout, policy, out, seed=seed, cheater=cheater, **settings)


def _read(
    table: Path,
    party: str | None,
    target: str,
    features: opt.Features,
    exclude: opt.Exclude,
    allow_leak: opt.AllowLeak,
    task: opt.Task | None,
    positive: opt.Positive,
) -> "Consortium":
    from drdv_fl.simulation.consortium import Roles, from_table
    from drdv_fl.simulation.table import read_table

    kind = cast(Any, task and task.value)
    roles = Roles(party, target, _items(features), _items(exclude), _items(allow_leak), kind, _items(positive))
    return from_table(read_table(table, [target] if party is None else [party, target]), roles)


def _items(options: list[str] | None) -> list[str]:
    """The items of a comma-separated option that may be repeated. An item with a comma goes in double quotes."""
    return [item.strip() for row in csv.reader(options or (), skipinitialspace=True) for item in row if item.strip()]
