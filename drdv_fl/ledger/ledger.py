"""The ledger's folder, and the ways to add to it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.identity.keys import PrivateKey
from drdv_fl.ledger.book import Balance, Book, Draft, Payment, period_key
from drdv_fl.ledger.chain import entry_name, read_chain, summary_path
from drdv_fl.ledger.corrections import correction
from drdv_fl.ledger.entries import Allocated, Corrected, Entry, Event, Sent, Sources
from drdv_fl.ledger.scores import rule_constants, scores_of
from drdv_fl.ledger.signed import sha256
from drdv_fl.rewards.allocation import Allocation, allocate
from drdv_fl.rewards.money import Amount
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.storage.files import PathLike, writable_folder, write_new

# The names in a ledger's folder.
ENTRIES = "entries"
SUMMARIES = "summaries"
KEY = "ledger.key"

COPY = "ledger"  # the folder of entries in an output folder
SOFTWARE = ("drdv-fl", "torch", "numpy", "flwr")


class Ledger:
    """An append-only, signed record of allocations, approvals and payments. It moves no money.

    Entries are numbered from 1. Any number of processes may write at once.

    Parameters
    ----------
    folder : path
        It is made on the first write. It also holds the signed summaries, so keep it from the members.
    key : path or None
        The private key that signs the entries, from `create_key`. By default one is made and kept in the folder.
    """

    def __init__(self, folder: PathLike, key: PathLike | None = None) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._key = key
        if (self.folder / COPY / entry_name(1)).exists() or (self.folder / entry_name(1)).exists():
            raise InputError(
                f"{str(folder)!r} holds only a copy of a ledger. Name the ledger's own folder, which by default is "
                "beside the output folder and ends in '-ledger'."
            )

    def book(self) -> Book:
        """Read and check every entry, and return their state. VerificationError names the first that fails."""
        return read_chain(self.folder / ENTRIES)

    def prepare(self, currency: str, rehearsal: bool) -> None:
        """Make sure, before any work is done, that such an allocation could be recorded."""
        self._prepared(currency, rehearsal)

    def keep(self, reply: bytes) -> str:
        """Store a party's signed reply for an auditor, and return its hash."""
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
            shares again.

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
        book = self._prepared(allocation.policy.currency, allocation.valuation.rehearsal)
        return self._append(lambda _: event, book)

    def approve(self, entry: int, *, by: str, reason: str = "") -> int:
        """Approve a draft, and return the approval's number.

        Each party is to be paid what it has earned in all periods, less what it was already paid.

        Parameters
        ----------
        entry : int
            The draft's number. It must be its period's latest, and not yet approved.
        by : str
            The name of the person who approves.
        reason : str
            It is needed to approve a rerun of a period that is already approved.
        """
        return self._append(lambda book: book.approval(entry, by, reason))

    def correct(
        self,
        period: str,
        *,
        reason: str,
        amounts: Mapping[str, Amount] | None = None,
        release: Iterable[str] = (),
        share: Iterable[str] = (),
    ) -> int:
        """Add a draft that changes the latest one of `period`, and return its number.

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
        """
        released = _distinct_names(release)
        shared = _distinct_names(share)

        def next_event(book: Book) -> Corrected:
            draft = book.latest.get(period_key(period))
            if draft is None:
                periods = [draft.allocation.period for draft in book.latest.values()]
                raise InputError(f"The ledger has no period {period!r}. It has {periods!r:.400}.")
            return correction(draft, reason, amounts or {}, released, shared)

        return self._append(next_event)

    def pay(self, send: Callable[[Payment], object], *, rehearsal: bool = False) -> list[Payment]:
        """Call `send` for each approved payment that it has not accepted yet, and return those.

        `send` accepts a payment by returning. After a crash it may be given one again, with the same idempotency key.
        A rehearsal's payments are refused without `rehearsal=True`.
        """
        book = self.written()
        self.key(book)  # without it, payments would be sent that cannot be recorded
        due = [payment for payment in book.payments if payment.idempotency_key not in book.sent]
        if any(payment.rehearsal for payment in due) and not rehearsal:
            raise InputError("This ledger holds rehearsals, which are not for payment. Pass rehearsal=True to try it.")
        accepted = []
        try:
            for payment in due:
                send(payment)
                accepted.append(payment)
        finally:
            if accepted:
                sent = Sent(keys=tuple(payment.idempotency_key for payment in accepted))
                self._append(lambda _: sent)
        return accepted

    def payments(self) -> list[Payment]:
        """Every approved payment, oldest first."""
        return self.written().payments

    def balances(self) -> dict[str, Balance]:
        """By name, each party's `earned`, `paid` and `overpaid` totals over the approved periods."""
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
        """The key that signs this ledger, whose entries are in `book`. A new ledger without one makes its own.

        Raises InputError if the key is missing, or is not the one that signed the first entry.
        """
        path = Path(self._key or self.folder / KEY).expanduser()
        if not (self._key or book.entries or path.exists()):
            key = PrivateKey.draw("ledger")
            with suppress(FileExistsError):
                write_new(writable_folder(self.folder, 0o700) / KEY, key.to_toml().encode(), 0o600)
        if not (self._key or path.exists()):
            raise InputError(f"The key of {book.entries[0].signer.name!r} signs this ledger. Name its file.")
        key = PrivateKey.load(path)
        if book.entries and key.public().signing_key != book.entries[0].signer.signing_key:
            raise InputError(f"{str(path)!r} is not the key that signs the ledger in {str(self.folder)!r}.")
        return key

    def written(self) -> Book:
        """As `book`, for a ledger that must have entries."""
        book = self.book()
        if not book.entries:
            raise InputError(f"There is no ledger in {str(self.folder)!r}.")
        return book

    def _draft(self, entry: int | None) -> Draft:
        book = self.written()
        return book.draft(max(book.drafts) if entry is None else entry)

    def _prepared(self, currency: str, rehearsal: bool) -> Book:
        book = self.book()
        book.check_terms(currency, rehearsal)
        self.key(book)
        writable_folder(self.folder, 0o700)
        writable_folder(self.folder / ENTRIES)
        return book

    def _append(self, next_event: Callable[[Book], Event], book: Book | None = None) -> int:
        """Write the event that `next_event` makes from the current book, and return its entry's number.

        Only one writer can create the file of an entry, so no lock is needed. A writer that finds the number taken
        reads the book again, and makes its event again.
        """
        while True:
            if book is None:
                book = self.book() if (self.folder / ENTRIES).is_dir() else self.written()
            number = len(book.entries) + 1
            event = next_event(book)
            key = self.key(book)
            book.apply(number, event)
            signer = key.public().identity()
            time = datetime.now(UTC).isoformat(timespec="seconds")
            entry = Entry(signer=signer, number=number, previous=book.head, time=time, event=event)
            with suppress(FileExistsError):
                write_new(self.folder / ENTRIES / entry_name(number), entry.sign(key))
                return number
            book = None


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
    """Raise InputError if the ledger lies inside the output folder `out`."""
    if ledger.folder.resolve().is_relative_to(out.resolve()):
        raise InputError(f"The ledger holds summaries and a key, so it cannot lie in {str(out)!r}, which members get.")


def _distinct_names(names: Iterable[str]) -> list[str]:
    """A single string is one name, and not its letters."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return ""
