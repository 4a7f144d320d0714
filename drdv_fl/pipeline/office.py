"""The coordinator's folder, in which every file has a fixed name."""

from dataclasses import dataclass
from pathlib import Path

from drdv_fl.identity.keys import create_key
from drdv_fl.ledger.ledger import Ledger
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.storage.files import PathLike, check_new, write_new


@dataclass(frozen=True)
class Office:
    """Only `books` goes to an auditor and only `out` to the members, so the key lies in neither."""

    policy: Path
    key: Path
    roster: Path
    books: Path
    out: Path

    @classmethod
    def at(cls, folder: PathLike) -> "Office":
        names = "policy.toml", "ledger.key", "roster.toml", "books", "draft"
        return cls(*(Path(folder).expanduser().absolute() / name for name in names))

    def create(self, policy: RewardPolicy) -> Path:
        """Write the policy and a new key for the ledger, and return the file of its public half."""
        check_new(self.policy)
        public = create_key("ledger", self.key)
        write_new(self.policy, policy.to_toml().encode())
        return public

    def ledger(self) -> Ledger:
        return Ledger(self.books, self.key)
