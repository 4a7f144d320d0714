"""The ledger's folder, and the ways to add to it."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import get_args

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.accounts import Balance
from drdv_fl.ledger.approvers import by_approver, load_signer
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.chain import COPY, ENTRIES, SUMMARIES, entry_name, last_number, read_chain, summary_path
from drdv_fl.ledger.checkpoint import file_marks, open_book
from drdv_fl.ledger.corrections import correction
from drdv_fl.ledger.custody import key_file, load_key
from drdv_fl.ledger.drafts import Draft
from drdv_fl.ledger.entries import Adopted, Allocated, Discarded, Sources
from drdv_fl.ledger.outbox import Earlier, send_all
from drdv_fl.ledger.payments import Payment
from drdv_fl.ledger.scores import rule_constants, scores_of
from drdv_fl.ledger.signed import sha256
from drdv_fl.ledger.witnesses import lost_entries
from drdv_fl.ledger.writing import Writer, locked, writing
from drdv_fl.rewards.allocation import Allocation, allocate
from drdv_fl.rewards.money import Amount
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.storage.files import PathLike, write_new

SOFTWARE = ("drdv-fl", "torch", "numpy", "flwr")


class Ledger:
    """An append-only, signed record of allocations, approvals and payments. It moves no money.

    Entries are numbered from 1. Any number of processes may write at once, and take turns.

    Parameters
    ----------
    folder : path
        It is made on the first write. It also holds the signed summaries, so keep it from the members.
    key : path or None
        The private key that signs the entries, from `create_key`. It is needed if the roster names one. Otherwise one
        is made: in the folder for rehearsals, and in the user's data folder for runs with a roster.
    """

    def __init__(self, folder: PathLike, key: PathLike | None = None) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self.key_file = Path(key).expanduser().absolute() if key else None
        if (self.folder / COPY / entry_name(1)).exists() or (self.folder / entry_name(1)).exists():
            raise InputError(
                f"{str(folder)!r} holds only a copy of a ledger. Name the ledger's own folder, which by default is "
                "beside the output folder and ends in '-ledger'."
            )

    def book(self) -> Book:
        """Read and check every entry, and return their state. VerificationError names the first that fails."""
        return read_chain(self.folder / ENTRIES)

    def start(self, roster: PathLike) -> int:
        """Begin the consortium's ledger with its `roster`, and return the entry's number, which is 1.

        No run begins the ledger of a roster that names its key, so a mistyped path cannot start a second one.
        """
        first = Roster.load(roster)
        first.check_payees()
        with writing(self.folder, self.key_file, first) as writer:
            if len(writer.book):
                raise InputError(f"There is a ledger in {str(self.folder)!r} already.")
            return writer.append(Adopted(roster=first))

    def adopt(self, roster: PathLike) -> int:
        """Put a renewed `roster` in force without a run, and return the entry's number.

        Its approvers and payees hold from now on. If it names another key for the ledger, that must be this object's
        key, and it replaces the old one, which is not needed.
        """
        renewed = Roster.load(roster)
        renewed.check_payees()
        with self.writing(renewed) as writer:
            return writer.append(Adopted(roster=renewed))

    def restore(self, source: PathLike) -> int:
        """Put back the entries that the ledger has lost, from a copy, and return how many they were.

        `source` is an output folder, another copy of the ledger's folder, or the folder that a refusal named.
        """
        lost = lost_entries(self.folder / ENTRIES, Path(source).expanduser())
        with locked(self.folder):
            (self.folder / ENTRIES).mkdir(exist_ok=True)
            for path, data in lost.items():
                write_new(path, data)
        return len(lost)

    def prepare(self, policy: RewardPolicy, roster: Roster | None) -> None:
        """Make sure, before any work is done, that a run on these terms could be recorded."""
        with self._recording(roster) as writer:
            writer.book.check_terms(policy.currency, policy.digits, rehearsal=roster is None)

    def keep(self, reply: bytes) -> str:
        """Store a party's signed reply for an auditor, and return its hash."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        folder = self.folder / SUMMARIES
        folder.mkdir(0o700, exist_ok=True)
        digest = sha256(reply)
        path = summary_path(folder, digest)
        if not path.exists():
            with suppress(FileExistsError):
                write_new(path, reply, 0o600)
        return digest

    def record(self, allocation: Allocation, *, notes: Sequence[str] = (), sources: Sources | None = None) -> int:
        """Add `allocation` as a draft, and return its entry's number.

        Parameters
        ----------
        notes : sequence of str
            Sentences about the data, shown at the end of the report.
        sources : Sources or None
            The roster, and the hashes of the replies that `keep` stored. Without them, an audit cannot compute the
            shares again. Only a rehearsal can do without.

        Raises
        ------
        InputError
            For a what-if, for the scores of an earlier rule, or if the ledger has approved another currency or kind of
            run.
        """
        if allocation.what_if:
            raise InputError("A what-if cannot be recorded: the parties did not sign its policy.")
        if allocation.valuation.rule != RULE.number:
            raise InputError(f"These scores are of rule {allocation.valuation.rule}. Value the parties again.")
        if not (allocation.valuation.rehearsal or (sources and sources.roster)):
            raise InputError("A real run is recorded with its roster. Give its strategy the ledger, or pass `sources`.")
        valuations = {0: allocation.valuation}
        for server_round, checkpoint in allocation.checkpoints.items():
            # No output shows who helps whom at a checkpoint, and that table grows with the square of the parties.
            valuations[server_round] = replace(checkpoint, helps={})
        event = Allocated(
            period=allocation.period,
            policy=allocation.policy.terms,
            policy_hash=allocation.policy.fingerprint,
            rule=RULE.number,
            constants=rule_constants(),
            software={name: _version(name) for name in SOFTWARE},
            sources=sources,
            notes=tuple(map(str, notes)),
            amounts=allocation.amounts,
            held=allocation.held,
            reserve=allocation.reserve,
            scores={
                server_round: scores_of(valuation, semivalues=allocation.policy.needs_semivalues)
                for server_round, valuation in valuations.items()
            },
        )
        with self._recording(event.roster) as writer:
            return writer.append(event)

    def approve(self, entry: int, *, by: str = "", signers: Iterable[PathLike] = (), reason: str = "") -> int:
        """Approve a draft, and return the approval's number.

        Each party is to be paid what it has earned in all periods, less what it was already paid, as far as the
        budgets of the approved periods reach.

        Parameters
        ----------
        entry : int
            The draft's number. It must be its period's latest, and not yet approved.
        by : str
            The name of the person who approves a rehearsal.
        signers : paths
            With a roster, a file for each approver: its private key, or the signature that `sign_draft` wrote.
        reason : str
            It is needed to approve a rerun of a period that is already approved.
        """
        paths = [signers] if isinstance(signers, str | os.PathLike) else list(signers)
        consents = {path: load_signer(path) for path in paths}
        keys = [path for path, consent in consents.items() if isinstance(consent, PrivateKey)]
        with self.writing(approvers=keys) as writer:
            book = writer.book
            number = book.draft(entry).number
            signatures = {}
            if book.roster:
                book.roster.check_payees()
                signatures = by_approver(consents.values(), book.roster, number, book.state.hashes[number - 1])
            elif consents:
                raise InputError("A draft without a roster has no approvers. Approve it by name, with --by or by=.")
            return writer.append(book.approval(number, by, reason, signatures))

    def correct(
        self,
        period: str,
        *,
        reason: str,
        amounts: Mapping[str, Amount] | None = None,
        release: Iterable[str] = (),
        share: Iterable[str] = (),
        returned: Mapping[str, Amount] | None = None,
    ) -> int:
        """Add a draft that changes what was approved for `period`, or else its draft, and return its number.

        Parameters
        ----------
        reason : str
            It is shown in the report, and in the statements of the parties that are changed.
        amounts : mapping or None
            By party, its new amount for the period, such as "41000.50". What was held for it returns to the reserve.
        release : names
            These parties get what is held for them, on top of their amounts.
        share : names
            What is held for these goes to the other parties, in proportion to their shares and within the cap.
        returned : mapping or None
            By party, what it paid back of an overpayment. The approval passes that on to those who are owed.
        """
        with self.writing() as writer:
            book = writer.book
            position = book.find_period(period)
            if position is None or book.state.periods[position].latest is None:
                periods = [other.name for other in book.state.periods if other.latest]
                raise InputError(f"The ledger has no period {period!r}. It has {periods!r:.400}.")
            draft = book.correctable(book.state.periods[position])
            members = [account.name for account in book.state.accounts]
            return writer.append(correction(draft, reason, amounts or {}, release, share, returned or {}, members))

    def discard(self, entry: int, *, reason: str = "") -> int:
        """Withdraw a draft that awaits approval, and return the number of the entry that says so."""
        with self.writing() as writer:
            number = writer.book.draft(entry).number
            return writer.append(Discarded.parse({"discards": number, "reason": reason}))

    def pay(
        self, send: Callable[[Payment], object], *, rehearsal: bool = False, earlier: Earlier | None = None
    ) -> list[Payment]:
        """Call `send` for each approved payment that has not gone out, here or in a file, and return those.

        Parameters
        ----------
        send : callable
            It accepts a payment by returning. After a crash it may be given the last one again, with the same
            idempotency key. The ledger is locked meanwhile, so `send` must not add to it.
        rehearsal : bool
            A rehearsal's payments are refused without it.
        earlier : "paid", "unpaid" or None
            Whether the files of the approvals of release 0.4.0 and before were paid. The error says when it is needed.
        """
        if earlier not in (None, *get_args(Earlier)):
            raise InputError(f"earlier must be 'paid' or 'unpaid', got {earlier!r:.40}.")
        with self.writing() as writer:
            state = writer.book.state
            if state.unsent and state.terms and state.terms.rehearsal and not rehearsal:
                raise InputError("This ledger holds rehearsals, which are not for payment. Pass rehearsal=True to try.")
            return send_all(writer, send, earlier)

    def payments(self) -> list[Payment]:
        """Every approved payment, oldest first."""
        return self.written().payments

    def balances(self) -> dict[str, Balance]:
        """By name, each member's totals: `earned`, `held`, `paid`, `returned`, `overpaid` and `owed`."""
        return self.written().balances()

    def allocation(self, entry: int | None = None) -> Allocation:
        """What an entry proposes or approves. By default, the latest draft."""
        return self._draft(entry).allocation

    def what_if(self, policy: RewardPolicy, entry: int | None = None) -> Allocation:
        """The allocation that another `policy` gives on an entry's scores, by default those of the latest draft.

        Nothing is recorded, and no party is asked. Values of whole parties that the entry lacks are computed from its
        summaries.
        """
        draft = self._draft(entry)
        valuations = draft.valuations
        if policy.needs_semivalues and draft.allocation.valuation.play is None and draft.origin.sources:
            from drdv_fl.ledger.replies import value_again  # only this needs torch

            for server_round, recorded in draft.valuations.items():
                rescored = value_again(draft, server_round, self.folder / SUMMARIES)
                valuations[server_round] = replace(recorded, play=rescored.play)
        before_training = valuations.pop(0)
        allocation = allocate(before_training, policy, period=draft.allocation.period, checkpoints=valuations)
        return replace(allocation, what_if=True)

    def key(self, book: Book) -> PrivateKey:
        """The key that signs this ledger, whose entries are in `book`. Raises InputError if it is not at hand."""
        path = key_file(self.folder, self.key_file, book, book.roster)
        return load_key(path, book.signing_key(book.roster), is_named=self.key_file is not None)

    def written(self) -> Book:
        """The book of a ledger that must have entries. Unlike `book`, it checks again only those that have changed."""
        self._check_exists()
        return open_book(self.folder, file_marks(self.folder / ENTRIES))

    def writing(
        self, roster: Roster | None = None, approvers: Sequence[PathLike] = ()
    ) -> AbstractContextManager[Writer]:
        """Lock a ledger that must have entries, and give its writer. The parameters are those of `writing.writing`."""
        self._check_exists()
        return writing(self.folder, self.key_file, roster, approvers)

    def _recording(self, roster: Roster | None) -> AbstractContextManager[Writer]:
        """As `writing`, for a run, which may begin the ledger unless its roster names the key."""
        if roster:
            roster.check_payees()
            if roster.ledger and not last_number(self.folder / ENTRIES):
                raise InputError(
                    f"The roster names its ledger, and there is none in {str(self.folder)!r}. Name its folder. If the "
                    "consortium has none yet, begin it with 'drdv-fl start'."
                )
        return writing(self.folder, self.key_file, roster)

    def _check_exists(self) -> None:
        if not last_number(self.folder / ENTRIES):
            raise InputError(f"There is no ledger in {str(self.folder)!r}.")

    def _draft(self, entry: int | None) -> Draft:
        book = self.written()
        if entry is None:
            entry = max((period.latest for period in book.state.periods if period.latest), default=None)
        if entry is None:
            raise InputError(f"The ledger in {str(self.folder)!r} has no draft.")
        return book.draft(entry)


def ledger_for(out: PathLike, ledger: Ledger | PathLike | None, key: PathLike | None = None) -> Ledger:
    """The ledger that goes with the output folder `out`.

    `ledger` is a ledger or its folder. If it is None, the folder lies beside `out`, with "-ledger" added to the name.
    `key` is the signing key's file, and is not used for a `Ledger`, which has its own.
    """
    folder = Path(out).expanduser().resolve()
    if not isinstance(ledger, Ledger):
        ledger = Ledger(ledger or folder.parent / f"{folder.name}-ledger", key)
    check_apart(ledger, folder)
    return ledger


def check_apart(ledger: Ledger, out: Path) -> None:
    """Raise InputError if the ledger or its key lies inside the output folder `out`."""
    if ledger.folder.resolve().is_relative_to(out.resolve()):
        raise InputError(f"The ledger holds summaries, so it cannot lie in {str(out)!r}, which members get.")
    if ledger.key_file and ledger.key_file.resolve().is_relative_to(out.resolve()):
        raise InputError(f"The private key {str(ledger.key_file)!r} cannot lie in {str(out)!r}, which members get.")


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return ""
