"""The changes that a person asks for, as a correction of a draft."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from drdv_fl.definitions.errors import InputError
from drdv_fl.ledger.drafts import Draft
from drdv_fl.ledger.entries import Corrected
from drdv_fl.ledger.spelling import plain_name
from drdv_fl.rewards.money import Amount, to_units


def correction(
    draft: Draft,
    reason: str,
    amounts: Mapping[str, Amount],
    release: Iterable[str],
    share: Iterable[str],
    returned: Mapping[str, Amount],
    members: Collection[str],
) -> Corrected:
    """The event that changes `draft` as a person asks. Parties may be named in any spelling.

    Parameters
    ----------
    amounts : mapping
        The new amounts of some parties, in the policy's currency.
    release : names
        The parties that are paid what is held for them.
    share : names
        The parties whose held money goes to the others.
    returned : mapping
        What some parties paid back. They may be any of the ledger's `members`, also one that is not in the draft.

    Raises
    ------
    InputError
        If a party is named twice, nothing is held for one that is to be settled, or nobody can share the money.
    """
    old = draft.allocation
    policy = old.policy
    amounts = _by_own_name(amounts, old.amounts)
    returned = _by_own_name(returned, [*old.amounts, *members])
    release = _own_names(release, old.amounts)
    share = _own_names(share, old.amounts)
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
    back = {name: to_units(amount, policy.currency, f"The return of {name!r}") for name, amount in returned.items()}
    return Corrected.parse(
        {
            "corrects": draft.number,
            "reason": reason,
            "amounts": {name: policy.amount(count) for name, count in new.items()},
            "held": {name: old.held[name] for name in changed if units.held[name]},
            "returned": {name: policy.amount(count) for name, count in back.items()},
        }
    )


def _own_name(name: str, known: Collection[str]) -> str:
    """The one of the `known` names that `name` spells, or else `name` itself."""
    if name in known:
        return name
    return next((other for other in known if plain_name(other) == plain_name(str(name))), name)


def _own_names(names: Iterable[str], known: Collection[str]) -> list[str]:
    """A single string is one name, and not its letters."""
    given = [names] if isinstance(names, str) else names
    return list(dict.fromkeys(_own_name(name, known) for name in given))


def _by_own_name(amounts: Mapping[str, Amount], known: Collection[str]) -> dict[str, Amount]:
    found = {_own_name(name, known): amount for name, amount in amounts.items()}
    if len(found) < len(amounts):
        raise InputError(f"A party is named twice, in two spellings: {list(amounts)!r:.400}.")
    return found
