"""The server's side: a strategy that values the parties around another strategy's training."""

import os
import time
from collections.abc import Iterable, Sequence
from functools import partial
from logging import ERROR, INFO, WARNING
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from flwr.app import ArrayRecord
from flwr.common import log
from flwr.server.strategy import Strategy as LegacyStrategy
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import COALITIONS, checked_name
from drdv_fl.flower.assessment import Assessment, Exchange
from drdv_fl.flower.attendance import AttendanceGrid
from drdv_fl.flower.gather import Gathering
from drdv_fl.flower.grid import InProcessGrid
from drdv_fl.flower.legacy import start_legacy
from drdv_fl.flower.messages import Request
from drdv_fl.flower.relay import Relay
from drdv_fl.flower.rounds import Start, watched
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.entries import Sources
from drdv_fl.ledger.ledger import Ledger, ledger_for
from drdv_fl.methods.registry import MethodName, method_named
from drdv_fl.methods.scorer import Scorer
from drdv_fl.numerics.arrays import Device, resolve_device
from drdv_fl.pipeline.run import Run
from drdv_fl.report.content import REHEARSAL, evidence_statement, lines, reserve_statements
from drdv_fl.report.folder import publish
from drdv_fl.report.reruns import prepare_run_folder, set_draft_aside
from drdv_fl.rewards.allocation import Allocation
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.rule.valuation import Valuation
from drdv_fl.storage.files import PathLike

if TYPE_CHECKING:
    from drdv_fl.methods.bagged.learners.union import Union

TIMEOUT = 3600  # seconds, as for a round of Flower's own strategies


class RewardedResult(Result):
    """The type of what `DRDVStrategy.start` returns: the inner strategy's result, plus these."""

    allocation: Allocation
    entry: int | None  # its number in the ledger
    sources: Sources | None  # what the ledger needs besides, should recording have failed
    model: "Union | None"  # in a rehearsal of Data-OOB


class DRDVStrategy(Strategy):
    """Values the parties before `strategy` trains, and allocates the reward afterwards.

    Parameters
    ----------
    strategy : Strategy
        Any Flower strategy, of the Message API or the older kind. It trains exactly as it would alone.
    rewards : RewardPolicy or path
    roster : path or None
        The consortium's roster file. Give either this or `rehearsal=True`.
    period : str
        What is being paid for, such as "2027". Parties sign it. Only a rehearsal may leave it out.
    out : path or None
        A new folder for the report, the payouts, the statements and a copy of the ledger.
    ledger : path, Ledger or None
        Where the draft and the signed summaries are recorded. By default beside `out`, with "-ledger" added.
        A consortium has one. If its roster names the ledger's key, pass `Ledger(folder, key=)`.
    summaries : paths
        Signed summaries that sites handed over as files. They are valued together with the live parties.
    every : int or None
        Also value, after every so many rounds and at the trained weights, the sites that opt in.
    rehearsal : bool
        Derive the keys and the secret from `seed`, and stamp every output as a rehearsal.
    seed : int
        Seeds the intervals and any sample of coalitions, and everything else in a rehearsal.
    connect_timeout : float
        Seconds to wait for the members to connect. Those that come later are valued after training.
    notes : sequence of str
        Sentences about the data, for the report.
    coalitions, device
        As in `value_parties`.
    method : "deviation" or "data-oob"
        By gradient features, or by bagged models. `DataOOBStrategy` is the short way to the latter.
    """

    def __init__(
        self,
        strategy: Strategy | LegacyStrategy,
        *,
        rewards: RewardPolicy | PathLike,
        roster: PathLike | None = None,
        period: str = "",
        out: PathLike | None = None,
        ledger: Ledger | PathLike | None = None,
        summaries: Iterable[PathLike] = (),
        every: int | None = None,
        rehearsal: bool = False,
        seed: int = 0,
        connect_timeout: float = 60,
        notes: Sequence[str] = (),
        coalitions: int = COALITIONS,
        device: Device = "auto",
        method: MethodName = "deviation",
    ) -> None:
        if not isinstance(strategy, Strategy | LegacyStrategy):
            raise InputError(f"strategy must be an instance of a Flower strategy, got {strategy!r:.80}.")
        if every is not None and not (isinstance(every, int) and every > 0):
            raise InputError(f"every must be a whole number of rounds, at least 1, got {every!r}.")
        rewards = RewardPolicy.load(rewards) if isinstance(rewards, str | os.PathLike) else rewards
        if not isinstance(rewards, RewardPolicy):
            raise InputError(f"rewards must be a RewardPolicy or its file, got a {type(rewards).__name__}.")
        if rehearsal == (roster is not None):
            raise InputError("Pass either roster= for a real run, or rehearsal=True for a trial without key files.")
        scorer = Scorer(method_named(method), rehearsal, seed, coalitions, resolve_device(device))
        self.summaries = [summaries] if isinstance(summaries, str | os.PathLike) else list(summaries)
        if scorer.method.relayed and (every or self.summaries):
            setting = "every" if every else "summaries"
            raise InputError(f"{setting}= does not go with bagged models, which are valued once, on live nodes.")
        if period or not rehearsal:
            checked_name(period, "period")
        named = ledger if ledger is None or isinstance(ledger, Ledger) else Ledger(ledger)

        self.strategy = strategy
        self.out = out
        self.notes = tuple(notes)
        self.every = every
        self.connect_timeout = connect_timeout
        self.ledger = named if out is None else ledger_for(out, named)
        self._run = Run(scorer, rewards, period, None if roster is None else Roster.load(roster), self.ledger)

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        *args: Any,
        **kwargs: Any,
    ) -> RewardedResult:
        """Gather and score the summaries, run the inner strategy's `start` with these arguments, then settle.

        Each exchange of summaries waits as long as a round does (`timeout`, 3,600 s by default).

        Raises
        ------
        InputError
            Before training, if fewer than two parties are usable, they cannot meet the policy, or `out` or the ledger
            cannot be written.
        """
        run = self._run
        timeout = kwargs.get("timeout", args[1] if len(args) > 1 else TIMEOUT)
        run.prepare()
        folder = None if self.out is None else prepare_run_folder(self.out)
        self._log_settings()
        exchange = self._exchange()
        self._await_nodes(grid, offline=len(exchange.signed) if isinstance(exchange, Gathering) else 0)
        assessment = Assessment(run, grid, timeout, exchange)
        if run.roster is None:
            run.policy.check_parties(len(_entitled(assessment.valuation)))
        for name, flags in assessment.valuation.flags.items():
            for flag in flags:
                log(WARNING, "Party %r is flagged %s. %s", name, flag, flag.reason)

        attendance = AttendanceGrid(grid)
        inner = self.strategy
        start: Start = inner.start if isinstance(inner, Strategy) else partial(start_legacy, inner)
        if self.every:
            start = watched(start, self.every, assessment.add_checkpoint)
        result = cast(RewardedResult, start(attendance, initial_arrays, *args, **kwargs))

        # From here on nothing may cost the caller the trained model.
        assessment.add_latecomers()
        valuation = assessment.valuation
        idle = [name for name in attendance.idle(exchange.parties()) if valuation.rows.get(name)]
        result.allocation = run.allocate(valuation.withheld(idle, Flag.NEVER_TRAINED), assessment.checkpoints)
        _log_payouts(result.allocation)
        self._record(result, assessment, folder)
        result.model = None
        if isinstance(exchange, Relay):
            try:
                # Only the parties that were scored go in, and so none whose labels failed the screen.
                result.model = cast("Union | None", exchange.hand_over(grid, timeout, valuation.judges))
            except Exception as error:
                log(ERROR, "The union was not handed over: %r", error)
        return result

    def _exchange(self) -> Exchange:
        run = self._run
        method = run.scorer.method
        request = Request(
            run.occasion.period,
            run.occasion.policy,
            roster=run.roster.fingerprint if run.roster else None,
            seed=None if run.roster else run.scorer.seed,
            step=method.reply.NAME,
        )
        if method.relayed:
            return Relay(request, run.roster, method)
        gathering = Gathering(request, run.roster, method.reply)
        gathering.add_files(self.summaries)
        return gathering

    def _record(self, result: RewardedResult, assessment: Assessment, folder: Path | None) -> None:
        """Set the result's `sources` and `entry`, as far as the ledger and the outputs can be written."""
        result.sources = None
        result.entry = None
        if self.ledger is None:
            return
        try:
            result.sources = self._run.sources(assessment.hashes)
            result.entry = self._run.record(result.allocation, assessment.hashes, self.notes)
            log(INFO, "Entry %d in %s is a draft until a person approves it.", result.entry, self.ledger.folder)
            if folder is not None:
                set_draft_aside(folder)
                log(INFO, "Wrote the payouts to %s", publish(self.ledger, result.entry, folder))
        except Exception as error:
            retry = "publish(ledger, result.entry, out)" if result.entry else "ledger.record(result.allocation, ...)"
            log(ERROR, "The report was not written (%s). Try %s.", error, retry)

    def _await_nodes(self, grid: Grid, offline: int) -> None:
        """Wait for all the members but the `offline` ones, which handed over files."""
        roster = self._run.roster
        expected = len(roster.members) - offline if roster else max(2, getattr(self.strategy, "min_available_nodes", 2))
        deadline = time.monotonic() + (0 if isinstance(grid, InProcessGrid) else self.connect_timeout)
        while len(list(grid.get_node_ids())) < expected and time.monotonic() < deadline:
            time.sleep(0.5)

    def summary(self) -> None:
        """Log the settings, then those of the inner strategy."""
        self._log_settings()
        if isinstance(self.strategy, Strategy):
            self.strategy.summary()

    def _log_settings(self) -> None:
        run = self._run
        mode = f"roster {run.roster.fingerprint}" if run.roster else f"rehearsal with seed {run.scorer.seed}"
        log(
            INFO,
            "Valuing the parties for %s %s (%s, on %s)",
            run.policy.currency,
            run.policy.budget,
            mode,
            run.scorer.device,
        )

    def _refuse_hook(self, *args: Any, **kwargs: Any) -> Any:
        """A wrapper that drives the hooks skips `start`, and nobody would be paid."""
        raise InputError(f"{type(self).__name__} must be the outermost strategy: put the other wrapper inside it.")

    configure_train = aggregate_train = configure_evaluate = aggregate_evaluate = _refuse_hook


def _entitled(valuation: Valuation) -> list[str]:
    """The parties of a rehearsal, which has no roster: all but those with too little data."""
    return [name for name, rows in valuation.rows.items() if rows or name in valuation.absent]


def _log_payouts(allocation: Allocation) -> None:
    for line in lines(allocation):
        log(INFO, "%r: %s %s (%s)", line.party, line.currency, line.amount, line.status)
    log(INFO, "%s", evidence_statement(allocation))
    for statement in reserve_statements(allocation):
        log(WARNING, "%s", statement)
    if allocation.valuation.rehearsal:
        log(INFO, REHEARSAL)
