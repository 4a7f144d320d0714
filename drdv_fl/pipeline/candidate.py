"""What a candidate member would add, and how everyone's pay would move. Nothing is recorded."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.flags import Flag
from drdv_fl.numerics.arrays import Device
from drdv_fl.pipeline.from_files import read_files
from drdv_fl.rewards.allocation import Allocation
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.storage.files import PathLike


@dataclass(frozen=True)
class Candidacy:
    """The same budget, split `without` the candidate and once it has `joined`.

    Attributes
    ----------
    gain
        The expected fall in DRGE from its patients. None if it was not scored, as its status in `joined` explains.
    """

    without: Allocation
    joined: Allocation
    gain: float | None


def try_candidate(
    candidate: str,
    summaries: Iterable[PathLike],
    *,
    roster: PathLike,
    rewards: RewardPolicy | PathLike,
    period: str,
    seed: int = 0,
    device: Device = "auto",
) -> Candidacy:
    """Value the signed `summaries` with and without that of the party named `candidate`.

    Summaries can be compared only under one secret, so `roster` is a trial roster that has the candidate too, and all
    the `summaries` are made for it. The other arguments are as in `allocate_files`.
    """
    run, collection = read_files(summaries, roster, rewards, period, None, seed=seed, device=device)
    if run.scorer.method.relayed:
        raise InputError("A candidate is tried on summaries of gradient features, and these files are of Data-OOB.")
    replies = collection.replies()
    if candidate not in replies:
        raise InputError(f"{candidate!r} is not on the roster. Renew the roster with its key, for this trial.")
    if isinstance(replies[candidate], Flag):
        raise InputError(f"None of the files holds a summary of {candidate!r}.")
    others = {name: reply for name, reply in replies.items() if name != candidate}
    without, joined = (replace(run.allocate(run.value(given)), what_if=True) for given in (others, replies))
    return Candidacy(without, joined, joined.valuation.last_gain.get(candidate))
