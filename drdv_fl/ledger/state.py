"""What a ledger's entries add up to. It is small, so the next entry can be written without reading them all."""

from pydantic import BaseModel

from drdv_fl.identity.keys import Identity
from drdv_fl.identity.roster import Roster
from drdv_fl.ledger.accounts import Account


class Period(BaseModel):
    """One period that is paid for.

    Attributes
    ----------
    name, plain : str
        Its name in its first draft, and that as `plain_period` spells it.
    latest, approved : int or None
        The number of its latest draft that was not discarded, and of its latest approved one.
    approvals : list of int
        The numbers of its approvals.
    budget, earned, held
        Those of the approved draft in minor units, the last two by the position of the account.
    """

    name: str
    plain: str
    latest: int | None = None
    approved: int | None = None
    approvals: list[int] = []
    budget: int = 0
    earned: dict[int, int] = {}
    held: dict[int, int] = {}

    @property
    def pending(self) -> int | None:
        """The number of its draft that awaits approval."""
        return None if self.latest == self.approved else self.latest


class Terms(BaseModel):
    """What the first approval settles for the whole ledger."""

    currency: str
    digits: int
    rehearsal: bool


class State(BaseModel):
    """The state after some entry.

    Attributes
    ----------
    hashes : list of str
        Each entry's SHA-256. That of entry n is at index n - 1.
    version, rule : int
        The format of the last entry, and the rule of the last allocation. Neither may go down.
    signers : dict of Identity
        Each key that has signed the ledger, by the number of its first entry.
    roster : Roster or None
        The roster in force, which says who approves and which key signs.
    rosters : list of str
        The fingerprints of all rosters that have been in force.
    consortium : str
        The first roster's `consortium`.
    period_of : dict of int
        By the number of a draft, the position of its period.
    changed : int
        The number of the last entry that did more than record payments as gone out.
    accounts, before : list of Account
        The accounts now, and as they were before the last approval.
    budgets : int
        The sum of the approved periods' budgets, in minor units.
    sent : dict of list
        By the number of an approval, the numbers of the entries that record some of its payments as gone out.
    unsent : list of int
        The approvals that have payments which have not gone out.
    """

    hashes: list[str] = []
    version: int = 1
    rule: int = 0
    signers: dict[int, Identity] = {}
    roster: Roster | None = None
    rosters: list[str] = []
    consortium: str = ""
    terms: Terms | None = None
    periods: list[Period] = []
    period_of: dict[int, int] = {}
    changed: int = 0
    accounts: list[Account] = []
    before: list[Account] = []
    budgets: int = 0
    sent: dict[int, list[int]] = {}
    unsent: list[int] = []
