"""The allocation without Flower, from replies that the sites handed over as files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import COALITIONS, checked_name
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.ledger import Ledger
from drdv_fl.methods.protocol import Method
from drdv_fl.methods.registry import method_for_step
from drdv_fl.methods.scorer import Scorer
from drdv_fl.numerics.arrays import Device
from drdv_fl.pipeline.run import Run
from drdv_fl.replies.collection import Collection
from drdv_fl.replies.envelope import MAX_HEADER_BYTES, SIGNATURE_BYTES, form_name
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.storage.files import PathLike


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

    The files are the sites' summaries or, under Data-OOB, their judgements. A member without one is absent. The other
    arguments are as in `DRDVStrategy`.
    """
    run, collection = read_files(
        summaries, roster, rewards, period, ledger, seed=seed, coalitions=coalitions, device=device
    )
    run.prepare()
    allocation = run.allocate(run.value(collection.replies()))
    return run.record(allocation, {0: collection.kept(run.keep)})


def read_files(
    summaries: Iterable[PathLike],
    roster: PathLike,
    rewards: RewardPolicy | PathLike,
    period: str,
    ledger: Ledger | None,
    *,
    seed: int,
    coalitions: int = COALITIONS,
    device: Device,
) -> tuple[Run, Collection[Any]]:
    """The run that the arguments of `allocate_files` describe, and the replies in its files."""
    paths = list(summaries)
    if not paths:
        raise InputError("A valuation needs the files of at least two parties, got none.")
    scorer = Scorer(_method_of(paths[0]), False, seed, coalitions, device)
    policy = rewards if isinstance(rewards, RewardPolicy) else RewardPolicy.load(rewards)
    run = Run(scorer, policy, checked_name(period, "period"), Roster.load(roster), ledger)
    collection = Collection(run.occasion, run.roster, scorer.method.reply)
    collection.add_files(paths)
    return run, collection


def _method_of(path: PathLike) -> Method:
    """The method that the reply in this file belongs to."""
    try:
        with Path(path).expanduser().open("rb") as file:
            name = form_name(file.read(SIGNATURE_BYTES + MAX_HEADER_BYTES))
        method = method_for_step(name)
    except (InputError, OSError) as error:
        raise InputError(f"Cannot use {str(path)!r} as a party's summary: {error}") from None
    if name != method.reply.NAME:
        raise InputError(
            f"{str(path)!r} holds a party's {name}. Hand those files to every site, and name the {method.reply.NAME} "
            "that each one then writes."
        )
    return method
