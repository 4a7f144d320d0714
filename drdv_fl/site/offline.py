"""Replies as files, for a site that runs no app of the server's, and a preview of what one holds."""

from collections.abc import Sequence
from pathlib import Path

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.flags import Flag
from drdv_fl.definitions.limits import check_party_count, checked_name
from drdv_fl.ledger.signed import sha256
from drdv_fl.methods.protocol import Method
from drdv_fl.replies.collection import Collection
from drdv_fl.replies.envelope import Occasion, sign_reply
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.site.member import Holdings, Member, Question
from drdv_fl.site.settings import Site
from drdv_fl.storage.files import check_new, write_new


def reply_file(
    site: Site, period: str, method: Method, holdings: Holdings, out: Path | None, relayed: Sequence[Path] = ()
) -> list[str]:
    """Write the signed reply to `out` and log it, or with None do neither.

    Parameters
    ----------
    relayed
        For a method that relays, every party's file from the first step. Without them, this is the first step.

    Returns
    -------
    list of str
        All that the reply holds, in words.
    """
    member, occasion = member_for(site, period)
    assert member.logbook  # as outside any rehearsal
    if out:
        check_new(out)
        member.logbook.prepare()
    if relayed:
        question = Question(occasion, method, method.reply, _envelopes(member, occasion, method, relayed))
    else:
        question = Question(occasion, method, method.relayed or method.reply)

    lines = []
    if member.recall(question):
        lines.append(
            f"This is the {question.form.NAME} that was already given for this period. The data was not read again."
        )
    content = member.content(question, holdings, remember=out is not None)
    if out:
        reply = member.answer(occasion, lambda: content)
        write_new(out, reply, 0o600)
    else:
        reply = sign_reply(content, member.key, occasion)
    return [
        *lines,
        f"Party: {member.key.name}, with its signature",
        f"Period: {occasion.period}",
        f"Roster: {occasion.consortium}",
        f"Policy: {occasion.policy}",
        *content.describe(),
        f"In all {len(reply):,} bytes, with SHA-256 {sha256(reply)}.",
    ]


def shared_model_file(site: Site, period: str, method: Method, relayed: Sequence[Path], out: Path) -> None:
    """Write the model that is made of the `relayed` files to `out`."""
    member, occasion = member_for(site, period)
    assert member.logbook
    check_new(out)
    member.logbook.prepare()
    model = member.shared_model(occasion, method, _envelopes(member, occasion, method, relayed))
    write_new(out, model.to_bytes(), 0o600)


def member_for(site: Site, period: str) -> tuple[Member, Occasion]:
    """The site as a member, and what it would sign for in `period`."""
    if site.policy is None:
        raise InputError("The site file names no policy. A reply is signed for one, so the site needs its copy.")
    # A site may decline the server's requests in order to answer this way.
    member = Member(site.model_copy(update={"decline": False}))
    assert member.roster
    policy = RewardPolicy.load(site.policy)
    return member, Occasion(member.roster.fingerprint, checked_name(period, "The period"), policy.fingerprint)


def _envelopes(member: Member, occasion: Occasion, method: Method, paths: Sequence[Path]) -> list[bytes]:
    """The content of each file, once it is known that a member signed it for this occasion."""
    if method.relayed is None:
        raise InputError("Only Data-OOB takes the other parties' learners. Name a bagged model, or --method data-oob.")
    check_party_count(len(paths), method.max_parties)
    collection = Collection(occasion, member.roster, method.relayed)
    collection.add_files(paths)
    return [collection.envelopes[name] for name, sent in collection.signed.items() if not isinstance(sent, Flag)]
