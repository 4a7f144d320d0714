"""Each member's account, and how a party in a draft is matched to the account that is its own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.spelling import plain_name
from drdv_fl.rewards.policy import RewardPolicy


@dataclass(frozen=True)
class Balance:
    """A member's totals over the approved periods.

    Attributes
    ----------
    earned, held : Decimal
        Its amounts, and what is still held for a decision on it.
    paid, returned : Decimal
        All its approved payments, and what it paid back.
    overpaid : Decimal
        What it has beyond what it earned. That is set off against its next payments.
    owed : Decimal
        What it has earned and the budgets cannot pay yet.
    """

    earned: Decimal
    paid: Decimal
    overpaid: Decimal
    owed: Decimal
    held: Decimal
    returned: Decimal


@dataclass(frozen=True)
class Account:
    """One member over the ledger's whole life. The totals are those of `Balance`, in minor units."""

    name: str
    keys: tuple[str, ...] = ()  # every signing key that it has had, oldest first
    payee: str = ""
    earned: int = 0
    held: int = 0
    paid: int = 0
    returned: int = 0

    @property
    def owed(self) -> int:
        return max(0, self.earned - self.paid + self.returned)

    @property
    def overpaid(self) -> int:
        return max(0, self.paid - self.returned - self.earned)

    def balance(self, policy: RewardPolicy) -> Balance:
        """The totals in the currency of `policy`."""
        totals = (self.earned, self.paid, self.overpaid, self.owed, self.held, self.returned)
        return Balance(*map(policy.amount, totals))


# What tells that a party and an account are one member, surest first.
_MARKS: tuple[Callable[[Account], Iterable[str]], ...] = (
    lambda account: account.keys[::-1],
    lambda account: [account.name],
    lambda account: [plain_name(account.name)],
)


def enrol(
    accounts: Sequence[Account], names: Iterable[str], roster: Roster | None, *, update: bool
) -> tuple[list[Account], dict[str, int]]:
    """Find each party's account, and open one for each that has none. No two parties get the same account.

    Parameters
    ----------
    names : iterable of str
        The parties. `roster` has the keys and the payees of those that are members.
    update : bool
        Whether the accounts take the parties' names, keys and payees.

    Returns
    -------
    list of Account
        All the accounts. Those that existed keep their positions.
    dict of int
        By name, the position of each party's account.
    """
    parties = {name: Account(name) for name in sorted(names)}
    for member in roster.members if roster else ():
        if member.name in parties:
            keys = (*member.former_keys, member.signing_key)
            parties[member.name] = Account(member.name, keys, member.payee or "")
    positions = _matched(accounts, parties)
    enrolled = list(accounts)
    for name, party in parties.items():
        if name not in positions:
            positions[name] = len(enrolled)
            enrolled.append(party)
        elif update:
            account = enrolled[positions[name]]
            keys = tuple(dict.fromkeys([*account.keys, *party.keys]))
            enrolled[positions[name]] = replace(account, name=name, keys=keys, payee=party.payee)
    unique_names = labels(enrolled, positions if update else {})
    return [replace(account, name=name) for account, name in zip(enrolled, unique_names, strict=True)], positions


def labels(accounts: Sequence[Account], positions: Mapping[str, int]) -> list[str]:
    """A distinct name for each account: the one that `positions` gives it, or else its own."""
    given = {position: name for name, position in positions.items()}
    taken = set(positions)
    found = []
    for position, account in enumerate(accounts):
        name = given.get(position, account.name)
        if position not in given and name in taken:
            name = f"{name[:80]} (account {position + 1})"
        taken.add(name)
        found.append(name)
    return found


def _matched(accounts: Sequence[Account], parties: Mapping[str, Account]) -> dict[str, int]:
    """By name, the position of the account of each party that has one."""
    positions: dict[str, int] = {}
    free = dict(enumerate(accounts))
    for marks in _MARKS:
        by_mark = {mark: position for position, account in free.items() for mark in marks(account)}
        for name in sorted(parties.keys() - positions.keys()):
            position = next((by_mark[mark] for mark in marks(parties[name]) if by_mark.get(mark) in free), None)
            if position is not None:
                positions[name] = position
                del free[position]
    return positions
