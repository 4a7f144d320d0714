"""The server's side: a strategy that values the parties around another strategy's training."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from logging import ERROR, INFO, WARNING
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from flwr.app import ArrayRecord
from flwr.common import log
from flwr.server.strategy import Strategy as LegacyStrategy
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from drdv_fl.arrays import Device, resolve_device
from drdv_fl.errors import InputError
from drdv_fl.files import PathLike
from drdv_fl.flags import Flag
from drdv_fl.flower.assessment import Assessment
from drdv_fl.flower.attendance import AttendanceGrid
from drdv_fl.flower.gather import Gathering
from drdv_fl.flower.grid import InProcessGrid
from drdv_fl.flower.legacy import start_legacy
from drdv_fl.flower.messages import Request
from drdv_fl.flower.rounds import Start, watched
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.entries import Sources
from drdv_fl.ledger.ledger import Ledger, ledger_for
from drdv_fl.limits import COALITIONS, checked_name
from drdv_fl.methods.gradients.scoring import value_summaries
from drdv_fl.report.content import REHEARSAL, evidence_statement, lines, reserve_statements
from drdv_fl.report.folder import prepare_folder, publish
from drdv_fl.rewards.allocation import Allocation, allocate
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.rule.valuation import Valuation
from drdv_fl.summary.forms import SUMMARY

if TYPE_CHECKING:
    from drdv_fl.bagging.union import Union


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
    """

    _value: Callable[..., Valuation] = staticmethod(value_summaries)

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
        self.strategy, self.rewards, self.out, self.notes = strategy, rewards, out, notes
        self.roster = None if roster is None else Roster.load(roster)
        self.period = "" if rehearsal and not period else checked_name(period, "period")
        self.seed, self.coalitions, self.device = seed, coalitions, resolve_device(device)
        self.connect_timeout, self.every = connect_timeout, every
        self.summaries = [summaries] if isinstance(summaries, str | os.PathLike) else list(summaries)
        named = ledger if ledger is None or isinstance(ledger, Ledger) else Ledger(ledger)
        self.ledger = named if out is None else ledger_for(out, named)
        if self.roster:
            rewards.check_parties(len(self.roster.members))
        mode: Any = {"roster": self.roster.fingerprint} if self.roster else {"seed": seed}
        self._request = Request(self.period or "rehearsal", rewards.fingerprint, **mode)
        self._score = partial(self._value, rehearsal=rehearsal, seed=seed, coalitions=coalitions, device=self.device)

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
        timeout = kwargs.get("timeout", args[1] if len(args) > 1 else 3600)
        folder = None if self.out is None else prepare_folder(self.out)
        if self.ledger:
            self.ledger.prepare(self.rewards.currency, rehearsal=self.roster is None)
        self._log_settings()
        gathering = self._gathering()
        self._await_nodes(grid, offline=len(gathering.signed))
        keep = self.ledger.keep if self.ledger else lambda _: ""
        assessment = Assessment(grid, timeout, gathering, self._score, keep)
        self.rewards.check_parties(len(self.roster.members if self.roster else _entitled(assessment.valuation)))
        for name, flags in assessment.valuation.flags.items():
            for flag in flags:
                log(WARNING, "Party %r is flagged %s. %s", name, flag, flag.reason)

        attendance, inner = AttendanceGrid(grid), self.strategy
        start: Start = inner.start if isinstance(inner, Strategy) else partial(start_legacy, inner)
        if self.every:
            start = watched(start, self.every, assessment.add_checkpoint)
        result = cast(RewardedResult, start(attendance, initial_arrays, *args, **kwargs))

        # From here on nothing may cost the caller the trained model.
        assessment.add_latecomers(partial(allocate, policy=self.rewards))
        party_of, valuation = assessment.gathering.parties(), assessment.valuation
        asked, trained = ({party_of.get(n, "") for n in ids} for ids in (attendance.asked, attendance.trained))
        valuation = valuation.withheld((n for n in asked - trained if valuation.rows.get(n)), Flag.NEVER_TRAINED)
        result.allocation = allocate(valuation, self.rewards, period=self.period, checkpoints=assessment.checkpoints)
        result.sources = result.entry = None
        _log_payouts(result.allocation)
        if self.ledger:
            self._record(self.ledger, result, assessment, folder)
        result.model = self._hand_over(grid, timeout, assessment)
        return result

    def _gathering(self) -> Gathering[Any]:
        gathering = Gathering(self._request, self.roster, SUMMARY)
        gathering.add_files(self.summaries)
        return gathering

    def _hand_over(self, grid: Grid, timeout: float, assessment: Assessment) -> "Union | None":
        """A network reaches the parties through the inner strategy."""
        return None

    def _record(self, ledger: Ledger, result: RewardedResult, assessment: Assessment, folder: Path | None) -> None:
        try:
            result.sources = Sources.of(
                self._request.occasion, self.roster, self.seed, self.coalitions, assessment.summaries
            )
            result.entry = ledger.record(result.allocation, notes=self.notes, sources=result.sources)
            log(INFO, "Entry %d in %s is a draft until a person approves it.", result.entry, ledger.folder)
            if folder is not None:
                log(INFO, "Wrote the payouts to %s", publish(ledger, result.entry, folder))
        except Exception as error:
            retry = "publish(ledger, result.entry, out)" if result.entry else "ledger.record(result.allocation, ...)"
            log(ERROR, "The report was not written (%s). Try %s.", error, retry)

    def _await_nodes(self, grid: Grid, offline: int) -> None:
        expected = (
            len(self.roster.members) - offline
            if self.roster
            else max(2, getattr(self.strategy, "min_available_nodes", 2))
        )
        deadline = time.monotonic() + (0 if isinstance(grid, InProcessGrid) else self.connect_timeout)
        while len(list(grid.get_node_ids())) < expected and time.monotonic() < deadline:
            time.sleep(0.5)

    def summary(self) -> None:
        """Log the settings, then those of the inner strategy."""
        self._log_settings()
        if isinstance(self.strategy, Strategy):
            self.strategy.summary()

    def _log_settings(self) -> None:
        mode = f"roster {self.roster.fingerprint}" if self.roster else f"rehearsal with seed {self.seed}"
        log(
            INFO,
            "Valuing the parties for %s %s (%s, on %s)",
            self.rewards.currency,
            self.rewards.budget,
            mode,
            self.device,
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
