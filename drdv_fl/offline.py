"""The allocation without Flower, from summaries that the sites handed over as files."""

from collections.abc import Iterable

from drdv_fl.arrays import Device
from drdv_fl.files import PathLike
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.entries import Sources
from drdv_fl.ledger.ledger import Ledger
from drdv_fl.limits import COALITIONS, checked_name
from drdv_fl.methods.gradients.scoring import value_summaries
from drdv_fl.rewards.allocation import allocate
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.summary.collection import Collection
from drdv_fl.summary.envelope import Occasion
from drdv_fl.summary.forms import SUMMARY


def allocate_files(
    summaries: Iterable[PathLike],
    *,
    roster: PathLike,
    rewards: RewardPolicy | PathLike,
    period: str,
    ledger: Ledger,
    seed: int = 0,
    coalitions: int = COALITIONS,
    device: Device = "auto",
) -> int:
    """Value the signed `summaries`, record the draft in `ledger`, and return its entry's number.

    A member without a file is absent. The other arguments are as in `DRDVStrategy`.
    """
    members, policy = Roster.load(roster), rewards if isinstance(rewards, RewardPolicy) else RewardPolicy.load(rewards)
    policy.check_parties(len(members.members))
    occasion = Occasion(members.fingerprint, checked_name(period, "period"), policy.fingerprint)
    collection = Collection(occasion, members, SUMMARY)
    collection.add_files(summaries)
    ledger.prepare(policy.currency, rehearsal=False)
    valuation = value_summaries(collection.replies(), rehearsal=False, seed=seed, coalitions=coalitions, device=device)
    sources = Sources.of(occasion, members, seed, coalitions, {0: collection.kept(ledger.keep)})
    return ledger.record(allocate(valuation, policy, period=period), sources=sources)
