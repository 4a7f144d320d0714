"""A consortium's office, for tests of real money: its keys, its roster and its one ledger."""

from drdv_fl import Ledger, create_key, create_roster, renew_roster
from drdv_fl.identity.roster import Roster
from tests import figures

# The examples that ISO 13616's registry gives.
IBANS = {"a": "CH9300762011623852957", "b": "DE89370400440532013000", "c": "AT611904300234573201"}
PAYER = "NL91ABNA0417164300"


class Office:
    """The members a, b and c, of which a builds the rosters. `approvers` are further holders of a key."""

    def __init__(self, folder, approvers=("treasurer",), **terms):
        self.folder, self.approvers, self.rosters = folder, approvers, [folder / "roster-0.toml"]
        members = [self.new_key(name, payee=iban) for name, iban in IBANS.items()]
        named = [self.new_key(name) for name in approvers]
        create_roster(
            self.roster, key=self.key("a"), members=members, ledger=self.new_key("ledger"), approvers=named, **terms
        )
        self.ledger = Ledger(folder / "books", self.key("ledger"))
        self.ledger.start(self.roster)

    @property
    def roster(self):
        return self.rosters[-1]

    @property
    def members(self):
        return [member.name for member in Roster.load(self.roster).members]

    def key(self, name):
        return self.folder / "keys" / f"{name}.key"

    def new_key(self, name, file=None, **settings):
        return create_key(name, self.key(file or name), **settings)

    def renew(self, **changes):
        path = self.folder / f"roster-{len(self.rosters)}.toml"
        renew_roster(self.roster, path, key=self.key("a"), **changes)
        self.rosters.append(path)
        return path

    def draft(self, period, weights=None, **settings):
        return figures.draft(self.ledger, period, weights, **{"roster": self.roster} | settings)

    def approve(self, entry, reason=""):
        return self.ledger.approve(entry, signers=map(self.key, self.approvers or "a"), reason=reason)

    def settle(self, entry, reason=""):
        """Approve a draft, and return its payments by party."""
        number = self.approve(entry, reason)
        return {payment.party: payment.amount for payment in self.ledger.payments() if payment.entry == number}


def contents(folder):
    """Every file and folder below `folder`, to show that a refusal changed nothing."""
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*") if path.name != ".lock"}
