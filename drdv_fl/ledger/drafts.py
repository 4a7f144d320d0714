"""The allocation that an entry proposes, computed again from what the entry records."""

from dataclasses import dataclass, replace

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.rule_constants import RULE
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.entries import Allocated, Corrected
from drdv_fl.ledger.scores import EARLIER_RULES, rule_constants, valuation_of
from drdv_fl.rewards.allocation import Allocation, allocate
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.rule.valuation import Valuation


@dataclass(frozen=True)
class Draft:
    """An allocation as an entry proposes it.

    Attributes
    ----------
    number : int
        That entry's number.
    allocation : Allocation
        The amounts, after all of `corrections`.
    origin : Allocated
        The event that recorded the scores, the policy and the amounts before any correction.
    corrections : tuple of Corrected
        The changes that were made by hand since then, oldest first.
    """

    number: int
    allocation: Allocation
    origin: Allocated
    corrections: tuple[Corrected, ...] = ()

    @property
    def valuations(self) -> dict[int, Valuation]:
        """By round. That of round 0 is the one before training."""
        return {0: self.allocation.valuation} | self.allocation.checkpoints

    @property
    def roster(self) -> Roster | None:
        """The roster that the parties signed for."""
        return self.origin.roster

    @property
    def returned(self) -> dict[str, int]:
        """By party, the minor units that this draft records as paid back."""
        amounts = self.corrections[-1].returned if self.corrections else {}
        return {name: self.allocation.policy.units(amount) for name, amount in amounts.items()}


def allocated(number: int, event: Allocated) -> Draft:
    """The draft of an allocation. Raises InputError unless its amounts follow from its scores and its policy."""
    if event.rule not in (*EARLIER_RULES, RULE.number):
        raise InputError(f"it uses version {event.rule} of the rule, which a later release has, so upgrade drdv-fl")
    if event.rule == RULE.number and event.constants != rule_constants():
        raise InputError(f"the constants that it records are not those of rule {RULE.number}")
    policy = RewardPolicy.recorded(event.policy)
    if policy.fingerprint != event.policy_hash:
        raise InputError("its policy is not the one whose hash it records")
    try:
        valuations = {server_round: valuation_of(scores, event.rule) for server_round, scores in event.scores.items()}
        before_training = valuations.pop(0)
        allocation = allocate(before_training, policy, period=event.period, checkpoints=valuations)
    except (ValueError, LookupError, ArithmeticError, TypeError, AttributeError) as error:
        raise InputError(f"its scores cannot be used ({error!r:.200})") from None
    if (allocation.amounts, allocation.held, allocation.reserve) != (event.amounts, event.held, event.reserve):
        raise InputError("its amounts do not follow from its shares and its policy")
    if event.sources and not event.sources.match(event.period, allocation.valuation.rehearsal):
        raise InputError("its roster or its period is not the one that the parties signed")
    return Draft(number, allocation, event)


def corrected(number: int, event: Corrected, draft: Draft) -> Draft:
    """What the correction `event` makes of `draft`. Raises InputError if it cannot be made."""
    old = draft.allocation
    policy = old.policy
    if not event.reason.strip() or not (event.amounts or event.returned):
        raise InputError("A correction needs a reason and a change.")
    for name in event.amounts:
        if name not in old.amounts:
            raise InputError(f"Period {old.period!r} has no party {name!r}. It has {list(old.amounts)!r:.400}.")
    for name, still_held in event.held.items():
        if name not in event.amounts or not 0 <= still_held <= old.held[name]:
            raise InputError("A correction can keep money held for a party that it changes, but cannot hold more.")
    # Setting a party's amount settles what was held for it, unless the correction keeps that.
    amounts = old.amounts | event.amounts
    held = old.held | dict.fromkeys(event.amounts, policy.amount(0)) | event.held
    total = sum(map(policy.units, [*amounts.values(), *held.values()]))
    over = total - policy.minor_units
    if over > 0:
        raise InputError(f"With what is held for others, that is {policy.amount(over)} more than the budget.")
    allocation = replace(old, amounts=amounts, held=held, intervals={} if event.amounts else old.intervals)
    return Draft(number, allocation, draft.origin, (*draft.corrections, event))
