"""The changes that a person asks for, as a correction of a draft."""

from collections import Counter
from collections.abc import Mapping, Sequence

from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.book import Draft
from drdv_fl.ledger.entries import Corrected
from drdv_fl.rewards.money import Amount, to_units


def correction(
    draft: Draft, reason: str, amounts: Mapping[str, Amount], release: Sequence[str], share: Sequence[str]
) -> Corrected:
    """The event that changes `draft` as a person asks.

    Parameters
    ----------
    amounts : mapping
        The new amounts of some parties, in the policy's currency.
    release : sequence of str
        The parties that are paid what is held for them.
    share : sequence of str
        The parties whose held money goes to the others.

    Raises
    ------
    InputError
        If a party is named twice, nothing is held for one that is to be settled, or nobody can share the money.
    """
    old = draft.allocation
    policy = old.policy
    for name, times in Counter([*release, *share]).items():
        if not old.held.get(name) or name in amounts or times > 1:
            raise InputError(f"Nothing is held for {name!r} in period {old.period!r}, or it is named twice.")

    before = old.units
    units = before.released(release)
    if share:
        # A party whose amount is set by hand gets exactly that, and one that is released shares like any other.
        shares = {name: old.shares[name] for name in old.shares if name not in amounts}
        for name in release:
            whole_share = old.valuation.shares[name] + old.valuation.held[name]
            if whole_share:
                shares[name] = whole_share
        units = units.shared_out(share, shares, policy.most)
        if units.held[share[0]]:
            raise InputError(f"No other party is paid in period {old.period!r}, so none can share what is held.")

    changed = [
        name
        for name in old.amounts
        if (units.amounts[name], units.held[name]) != (before.amounts[name], before.held[name])
    ]
    new = {name: units.amounts[name] for name in changed}
    new |= {name: to_units(amount, policy.currency, f"The amount of {name!r}") for name, amount in amounts.items()}
    return Corrected.parse(
        {
            "corrects": draft.number,
            "reason": reason,
            "amounts": {name: policy.amount(count) for name, count in new.items()},
            "held": {name: old.held[name] for name in changed if units.held[name]},
        }
    )
