"""What approving a draft does to the accounts: who has earned what, and how much of it the budgets can pay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.accounts import Account, enrol, labels
from drdv_fl.ledger.drafts import Draft
from drdv_fl.ledger.state import Period
from drdv_fl.rewards.apportion import round_by_largest_remainder


@dataclass(frozen=True)
class Settlement:
    """The accounts with a draft's amounts in place of its period's earlier ones, before anything is paid.

    Attributes
    ----------
    accounts, names : list
        Every account, and its name as the draft spells it.
    earned, held : dict of int
        The draft's minor units, by the position of the account.
    """

    accounts: list[Account]
    names: list[str]
    earned: dict[int, int]
    held: dict[int, int]

    @classmethod
    def of(cls, draft: Draft, period: Period, accounts: Sequence[Account], roster: Roster | None) -> "Settlement":
        """The settlement of `draft`. The `roster` in force, if there is one, gives the accounts' names and payees.

        Raises InputError if the draft records a return that its party was not overpaid.
        """
        if roster:
            accounts, _ = enrol(accounts, [member.name for member in roster.members], roster, update=True)
        units = draft.allocation.units
        booked, positions = enrol(accounts, units.amounts, draft.roster, update=roster is None)
        earned = {positions[name]: amount for name, amount in units.amounts.items()}
        held = {positions[name]: amount for name, amount in units.held.items() if amount}
        for position, account in enumerate(booked):
            more_earned = earned.get(position, 0) - period.earned.get(position, 0)
            more_held = held.get(position, 0) - period.held.get(position, 0)
            booked[position] = replace(account, earned=account.earned + more_earned, held=account.held + more_held)

        names = labels(booked, positions)
        amount = draft.allocation.policy.amount
        known = {account.name: position for position, account in enumerate(booked)} | positions
        for name, returned in draft.returned.items():
            if name not in known:
                raise InputError(f"The ledger has no member {name!r}. It has {list(known)!r:.400}.")
            position = known[name]
            overpaid = booked[position].overpaid
            if not 0 < returned <= overpaid:
                raise InputError(f"{name!r} is overpaid by {amount(overpaid)}, and cannot return {amount(returned)}.")
            booked[position] = replace(booked[position], returned=booked[position].returned + returned)
        return cls(booked, names, earned, held)

    @property
    def paid_out(self) -> int:
        """The minor units of all earlier payments, less what came back."""
        return sum(account.paid - account.returned for account in self.accounts)

    def payments(self, budgets: int) -> dict[str, int]:
        """By name, the minor units to pay now, given the sum of the approved `budgets`.

        Each party gets what it is owed, as far as the budgets reach beside what is held. Where they do not, what was
        earned in this period comes before older debts, and each of the two is shared in proportion.
        """
        # Money that is held for an overpaid party is, up to that excess, with the party already.
        held = sum(max(0, account.held - account.overpaid) for account in self.accounts)
        room = max(0, budgets - self.paid_out - held)
        current = {}
        older = {}
        for position, (name, account) in enumerate(zip(self.names, self.accounts, strict=True)):
            current[name] = min(account.owed, self.earned.get(position, 0))
            older[name] = account.owed - current[name]
        first = _within(current, room)
        second = _within(older, room - sum(first.values()))
        return {name: first[name] + second[name] for name in sorted(self.names) if first[name] or second[name]}

    def after(self, payments: Mapping[str, int]) -> list[Account]:
        """The accounts once these minor units, by name, are paid."""
        return [
            replace(account, paid=account.paid + payments.get(name, 0))
            for name, account in zip(self.names, self.accounts, strict=True)
        ]


def _within(claims: Mapping[str, int], room: int) -> Mapping[str, int]:
    """The `claims`, cut in proportion if they add up to more than `room`."""
    total = sum(claims.values())
    if total <= room:
        return claims
    return round_by_largest_remainder({name: Fraction(claim * room, total) for name, claim in claims.items()})
