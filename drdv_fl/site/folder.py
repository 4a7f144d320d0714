"""A new site's folder: its key, its copy of the policy, and the site file that names them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomli_w

from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.building import create_roster
from drdv_fl.identity.keys import create_key
from drdv_fl.rewards.policy import RewardPolicy
from drdv_fl.site.settings import Site
from drdv_fl.storage.files import check_new, write_new

FILES = {"key": "site.key", "roster": "roster.toml", "policy": "policy.toml"}
SITE_FILE = "site.toml"


@dataclass(frozen=True)
class RosterTerms:
    """What the one site that builds the roster adds. The fields are as in `create_roster`, without its own key."""

    members: Sequence[Path]
    ledger: Path | None
    approvers: Sequence[Path]
    weights: str | None


def create_site(name: str, folder: Path, policy: RewardPolicy, payee: str | None, terms: RosterTerms | None) -> Path:
    """Write all of a site's files, or none, and return that of its public key. With `terms`, write the roster too."""
    key, roster, copy = (folder / file for file in FILES.values())
    public = folder / f"{key.name}.pub"
    new = [key, public, copy, folder / SITE_FILE, *([roster] if terms else [])]
    for path in new:
        check_new(path)
    try:
        create_key(name, key, payee=payee)
        write_new(copy, policy.to_toml().encode())
        header = Site().model_dump(include={"kind", "version"})
        write_new(folder / SITE_FILE, tomli_w.dumps(header | FILES).encode())
        if terms:
            members = [public, *terms.members]
            create_roster(
                roster, key=key, members=members, ledger=terms.ledger, approvers=terms.approvers, weights=terms.weights
            )
    except (InputError, OSError):
        for path in new:  # so that the same command can be tried again
            path.unlink(missing_ok=True)
        raise
    return public
