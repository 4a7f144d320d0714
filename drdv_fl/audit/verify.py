"""Checking an output folder, a ledger or a receipt."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from drdv_fl.audit.outputs import check_outputs, check_receipt, read_receipt
from drdv_fl.audit.trust import Brought, check_roster, check_signer
from drdv_fl.audit.verdict import Verdict, failing
from drdv_fl.definitions.errors import InputError, VerificationError
from drdv_fl.ledger.book import Book
from drdv_fl.ledger.chain import COPY, ENTRIES, SUMMARIES, read_chain
from drdv_fl.ledger.entries import Approved
from drdv_fl.ledger.scores import EARLIER_RULES
from drdv_fl.ledger.snapshot import Receipt
from drdv_fl.ledger.unsigned import LAST_VERSION
from drdv_fl.ledger.witnesses import Witnesses
from drdv_fl.report.manifest import output_files
from drdv_fl.storage.files import PathLike


def verify(
    path: PathLike,
    *,
    roster: PathLike | None = None,
    key: PathLike | None = None,
    audit: PathLike | None = None,
    receipts: Iterable[PathLike] = (),
) -> Verdict:
    """Check an output folder, a ledger's folder or one receipt, offline.

    Unless it is a rehearsal, it takes the roster, the key or a receipt, each obtained by another route than `path`.
    Without any, the result's `unchecked` says so.

    Parameters
    ----------
    path : path
        The folder, or the receipt's file.
    roster : path or None
        The checker's copy of the current roster, which names the ledger's key and the approvers.
    key : path or None
        The ledger's public key.
    audit : path or None
        The folder of signed summaries. With it, the shares are computed again.
    receipts : paths
        Receipts that the ledger must match. They show if entries were removed from its end.

    Returns
    -------
    Verdict
        What was checked, and what was not.

    Raises
    ------
    VerificationError
        At the first thing that fails, with its entry.
    """
    target = Path(path).expanduser()
    if not target.exists():
        raise InputError(f"There is no {str(path)!r}.")
    brought = Brought.load(target, roster, key, [Path(receipt).expanduser() for receipt in receipts])
    verdict = Verdict()
    if target.is_file():
        if audit or brought.receipts:
            raise InputError("Summaries and further receipts can be checked only against a folder.")
        receipt = read_receipt(target)
        verdict.checked.append(_describe(receipt))
        signers = [receipt.signer.signing_key]
        rehearsals = [receipt.rehearsal]
    else:
        book = _check_folder(target, verdict)
        for receipt in brought.receipts:
            check_receipt(book, receipt, verdict)
        if brought.roster:
            check_roster(book, brought.roster, verdict)
        _check_shares(book, audit, verdict)
        signers = [signer.signing_key for signer in book.state.signers.values()]
        rehearsals = [draft.allocation.valuation.rehearsal for draft in book.drafts.values()] or [False]
        if not brought.receipts:
            verdict.cautions.append("Entries removed from the end would show only against a later receipt (--receipt).")
    check_signer(signers, brought, verdict, rehearsal=all(rehearsals))
    if any(rehearsals):
        verdict.cautions.append("It holds a rehearsal, which is not for payment.")
    return verdict


def _check_folder(folder: Path, verdict: Verdict) -> Book:
    is_output = any(output_files(folder))
    book = read_chain(folder / (COPY if is_output else ENTRIES))
    if not len(book):
        raise VerificationError(f"Ledger entry 1 is missing: {str(folder)!r} holds no ledger.")
    verdict.checked.append(f"The ledger is intact up to entry {len(book)}: each is signed and in its place.")
    verdict.checked.append("Every amount and payment follows exactly from the recorded shares and policy.")
    _describe_periods(book, verdict)
    if is_output:
        check_outputs(folder, book, verdict)
    elif book.state.version > LAST_VERSION:  # earlier releases let a consortium have several ledgers
        Witnesses(book).check_ledger(folder)
    return book


def _describe_periods(book: Book, verdict: Verdict) -> None:
    """Say what stands for each period and who approved it, and what earlier releases let through."""
    for period in book.state.periods:
        if period.latest is None:
            continue
        draft = book.draft(period.latest)
        state = "a draft that is not approved"
        if not period.pending:
            approval = book.entry(period.approvals[-1]).event
            assert isinstance(approval, Approved)
            how = "with the signature of" if approval.signatures else "with no signature, in the name of"
            state = f"approved {how} {approval.approvers}"
        members = f" Its roster is {draft.roster.fingerprint}." if draft.roster else ""
        name = f" for period {draft.allocation.period!r}" if draft.allocation.period else ""
        verdict.checked.append(f"The latest allocation{name} is entry {draft.number}, {state}.{members}")

    approved = [period for period in book.state.periods if period.approved]
    spellings = Counter(period.plain for period in approved)
    twins = [period.name for period in approved if spellings[period.plain] > 1]
    if twins:
        verdict.cautions.append(f"An earlier release paid one period under several spellings: {twins!r:.400}.")
    if sum(account.paid - account.returned for account in book.state.accounts) > book.state.budgets:
        verdict.cautions.append("An earlier release paid more than the budgets. 'drdv-fl history' shows to whom.")


def _check_shares(book: Book, audit: PathLike | None, verdict: Verdict) -> None:
    if audit is None:
        verdict.cautions.append("The shares were taken as recorded. With the summaries (--audit), they are recomputed.")
        return
    from drdv_fl.audit.rescore import TOLERANCE, rescore  # only this check needs torch
    from drdv_fl.ledger.replies import stored_replies

    folder = Path(audit).expanduser()
    if not folder.is_dir():
        raise InputError(f"There is no folder of summaries {str(audit)!r}.")
    if (folder / SUMMARIES).is_dir():
        folder = folder / SUMMARIES
    for draft in book.drafts.values():
        if draft.corrections:  # it has the scores of the draft that it corrects
            continue
        if draft.origin.sources is None:
            verdict.unchecked.append(f"Entry {draft.number} was recorded without summaries to compute its shares from.")
            continue
        release = EARLIER_RULES.get(draft.origin.rule)
        if release:
            with failing(f"Ledger entry {draft.number}"):
                for server_round in draft.valuations:
                    stored_replies(draft, server_round, folder)
            verdict.checked.append(f"Entry {draft.number}: the parties signed its policy and summaries.")
            verdict.unchecked.append(
                f"Entry {draft.number} was scored under rule {draft.origin.rule}, so its shares were not computed "
                f"again. drdv-fl {release} can do that, on an output folder that holds no entry of a later release."
            )
            continue
        with failing(f"Ledger entry {draft.number}"):
            largest = rescore(draft, draft.origin.sources, folder)
        verdict.checked.append(
            f"Entry {draft.number}: the parties signed its policy and summaries. Under rule {draft.origin.rule} these "
            f"give its shares to within {largest:.6%} of the pot ({TOLERANCE:.2%} is allowed)."
        )


def _describe(receipt: Receipt) -> str:
    state = f"approved, with {receipt.payment:,} to be paid" if receipt.approved else "a draft that is not approved"
    return (
        f"The receipt is unchanged. For period {receipt.period!r}, {receipt.party!r} gets {receipt.currency} "
        f"{receipt.amount:,}, and {receipt.held:,} is held. Entry {receipt.entry} is {state}."
    )
