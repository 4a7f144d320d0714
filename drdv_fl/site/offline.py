"""A summary as a file, for a site that runs no app of the server's, and a preview of what one holds."""

from collections.abc import Callable
from pathlib import Path

from drdv_fl.errors import InputError
from drdv_fl.files import check_new, write_new
from drdv_fl.ledger.signed import sha256
from drdv_fl.limits import TALLY_CELLS, checked_name
from drdv_fl.methods.gradients.admission import label_spread
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.site.member import Member
from drdv_fl.site.settings import Site
from drdv_fl.summary.build import Recipe
from drdv_fl.summary.envelope import Occasion, sign_reply
from drdv_fl.summary.summary import Summary


def summary_file(site: Site, period: str, recipe: Recipe, load: Callable[[], object], out: Path | None) -> list[str]:
    """Write the signed summary to `out` and log it, or with None do neither. Returns all that it holds, in words."""
    if site.policy is None:
        raise InputError("The site file names no policy. A summary is signed for one, so the site needs its copy.")
    # A site may decline the server's requests in order to answer this way.
    member = Member(site.model_copy(update={"decline": False}))
    assert member.roster and member.logbook  # as outside any rehearsal
    policy = RewardPolicy.load(site.policy)
    occasion = Occasion(member.roster.fingerprint, checked_name(period, "The period"), policy.fingerprint)
    if out:
        check_new(out)
        member.logbook.prepare()
    repeated = member.logbook.recall(occasion) is not None
    summary = member.summary(occasion, recipe, load, remember=out is not None)
    reply = member.answer(occasion, lambda: summary) if out else sign_reply(summary, member.key, occasion)
    if out:
        write_new(out, reply, 0o600)
    again = ["This is the summary that was already given for this period. The data was not read again."] * repeated
    return [
        *again,
        *_contents(member.key.name, occasion, summary),
        f"In all {len(reply):,} bytes, with SHA-256 {sha256(reply)}.",
    ]


def _contents(name: str, occasion: Occasion, summary: Summary) -> list[str]:
    d = summary.features
    corner = summary.border()[d:]
    rows, sums = int(corner[0, 0]), corner[0, 1:].tolist()
    if summary.classes is None:
        spreads = label_spread(corner).tolist()
        labels = [
            f"mean {total / rows:.6g}, standard deviation {x:.6g}" for total, x in zip(sums, spreads, strict=True)
        ]
    else:
        labels = [f"{label!r} in {count:,.0f} rows" for label, count in zip(summary.classes, sums, strict=True)]
    return [
        f"Party: {name}, with its signature",
        f"Period: {occasion.period}",
        f"Roster: {occasion.consortium}",
        f"Policy: {occasion.policy}",
        f"Keyed hash of the model: {summary.recipe}",
        f"Rows: {rows:,}",
        f"Labels: {'; '.join(labels)}",
        f"Sums of products of {d:,} blinded features and the labels: {len(summary.packed):,} numbers",
        f"A keyed tally of the rows, which shows how many another party has too: {TALLY_CELLS:,} counts",
    ]
