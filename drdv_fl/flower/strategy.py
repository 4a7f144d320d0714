"""The server's side: a strategy that values the parties around another strategy's training."""

import time
from collections.abc import Iterable, Sequence
from logging import ERROR, INFO, WARNING
from typing import Any, cast

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from drdv_fl.arrays import Device, resolve_device
from drdv_fl.contributions.scoring import value_summaries
from drdv_fl.contributions.valuation import Valuation
from drdv_fl.errors import InputError
from drdv_fl.flags import Flag
from drdv_fl.flower.attendance import AttendanceGrid
from drdv_fl.flower.gather import Gathering
from drdv_fl.flower.grid import InProcessGrid
from drdv_fl.identity.documents import PathLike
from drdv_fl.identity.roster import Roster
from drdv_fl.limits import COALITIONS, checked_name
from drdv_fl.report.content import REHEARSAL, evidence_statement, lines, overlap_statements
from drdv_fl.report.folder import prepare_folder, write_report
from drdv_fl.rewards.allocation import Allocation, allocate
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.summary.summary import Summary


class RewardedResult(Result):
    """The type of what `DRDVStrategy.start` returns: the inner strategy's result, plus the allocation."""

    allocation: Allocation


class DRDVStrategy(Strategy):
    """Values the parties before `strategy` trains, and allocates the reward afterwards.

    Parameters
    ----------
    strategy : Strategy
        Any Message-API strategy. It trains exactly as it would alone.
    rewards : RewardPolicy
    roster : path or None
        The consortium's roster file. Give either this or `rehearsal=True`.
    period : str
        What is being paid for, such as "2027". Parties sign it. Only a rehearsal may leave it out.
    out : path or None
        The folder for payouts.csv and report.html.
    rehearsal : bool
        Derive the keys and the secret from `seed`, and stamp every output as a rehearsal.
    seed : int
        Seeds the sampling of coalitions, and everything else in a rehearsal.
    connect_timeout : float
        Seconds to wait for the members to connect. Those that come later are valued after training.
    notes : sequence of str
        Sentences about the data, for the report.
    coalitions, device
        As in `value_parties`.
    """

    def __init__(
        self,
        strategy: Strategy,
        *,
        rewards: RewardPolicy,
        roster: PathLike | None = None,
        period: str = "",
        out: PathLike | None = None,
        rehearsal: bool = False,
        seed: int = 0,
        connect_timeout: float = 60,
        notes: Sequence[str] = (),
        coalitions: int = COALITIONS,
        device: Device = "auto",
    ) -> None:
        if not isinstance(strategy, Strategy):
            raise InputError(f"strategy must be an instance from flwr.serverapp.strategy, got {strategy!r:.80}.")
        if not isinstance(rewards, RewardPolicy):
            raise InputError(f"rewards must be a RewardPolicy, got a {type(rewards).__name__}.")
        if rehearsal == (roster is not None):
            raise InputError("Pass either roster= for a real run, or rehearsal=True for a trial without key files.")
        self.strategy, self.rewards, self.out, self.notes = strategy, rewards, out, notes
        self.roster = None if roster is None else Roster.load(roster)
        self.period = "" if rehearsal and not period else checked_name(period, "period")
        self.seed, self.coalitions, self.device = seed, coalitions, resolve_device(device)
        self.connect_timeout = connect_timeout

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
            Before training, if fewer than two parties are usable or `out` cannot take the report.
        """
        timeout = kwargs.get("timeout", args[1] if len(args) > 1 else 3600)
        folder = None if self.out is None else prepare_folder(self.out)
        self._log_settings()
        self._await_nodes(grid)
        gathering = Gathering(self.period or "rehearsal", self.roster, self.seed)
        gathering.ask_new_nodes(grid, timeout)
        valuation = self._value(gathering.replies())
        for name, flags in valuation.flags.items():
            for flag in flags:
                log(WARNING, "Party %r is flagged %s. %s", name, flag, flag.reason)

        attendance = AttendanceGrid(grid)
        result = cast(RewardedResult, self.strategy.start(attendance, initial_arrays, *args, **kwargs))

        # From here on nothing may cost the caller the trained model.
        valuation = self._with_latecomers(valuation, gathering, grid, timeout)
        asked, trained = (
            {gathering.party_of.get(n, "") for n in ids} for ids in (attendance.asked, attendance.trained)
        )
        valuation = valuation.flagged((n for n in asked - trained if valuation.rows.get(n)), Flag.NEVER_TRAINED)
        result.allocation = allocate(valuation, self.rewards, period=self.period)
        _log_payouts(result.allocation)
        if folder is not None:
            try:
                log(INFO, "Wrote the payouts to %s", write_report(result.allocation, folder, notes=self.notes))
            except (OSError, InputError) as error:
                log(ERROR, "The report was not written (%s). Pass result.allocation to write_report.", error)
        return result

    def _await_nodes(self, grid: Grid) -> None:
        expected = len(self.roster.members) if self.roster else max(2, getattr(self.strategy, "min_available_nodes", 2))
        deadline = time.monotonic() + (0 if isinstance(grid, InProcessGrid) else self.connect_timeout)
        while len(list(grid.get_node_ids())) < expected and time.monotonic() < deadline:
            time.sleep(0.5)

    def _value(self, replies: dict[str, Summary | Flag]) -> Valuation:
        rehearsal = self.roster is None
        return value_summaries(
            replies, rehearsal=rehearsal, seed=self.seed, coalitions=self.coalitions, device=self.device
        )

    def _with_latecomers(self, valuation: Valuation, gathering: Gathering, grid: Grid, timeout: float) -> Valuation:
        """Value again if nodes connected during training, so that none of them trains unpaid and unlisted."""
        punctual = gathering.replies()
        try:
            return self._value(gathering.replies()) if gathering.ask_new_nodes(grid, timeout) else valuation
        except Exception as error:
            log(ERROR, "The parties that joined during training cannot be valued: %r", error)
            late = {name: Flag.LATE for name, reply in gathering.replies().items() if punctual.get(name) is not reply}
            return self._value(punctual | late)

    def summary(self) -> None:
        """Log the settings, then those of the inner strategy."""
        self._log_settings()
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

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        """Refuses to run: a wrapper that drives these hooks skips `start`, and nobody would be paid."""
        raise InputError("DRDVStrategy must be the outermost strategy: put the other wrapper inside it.")

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        return self.strategy.aggregate_train(server_round, replies)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        return self.strategy.configure_evaluate(server_round, arrays, config, grid)

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        return self.strategy.aggregate_evaluate(server_round, replies)


def _log_payouts(allocation: Allocation) -> None:
    for line in lines(allocation):
        log(INFO, "%r: %s %s (%s)", line.party, line.currency, line.amount, line.status)
    log(INFO, "%s", evidence_statement(allocation))
    for statement in overlap_statements(allocation):
        log(WARNING, "%s", statement)
    if allocation.valuation.rehearsal:
        log(INFO, REHEARSAL)
