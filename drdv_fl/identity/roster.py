"""The roster: the members, their public keys, the consortium secret sealed to each, and who may move money."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_ROWS, check_party_count
from drdv_fl.identity.keys import Identity, PrivateKey
from drdv_fl.identity.payees import account_of, checked_payee
from drdv_fl.identity.secret import Secret
from drdv_fl.storage.documents import Document, Hex, Hex32, Name

_FIELDS_OF_VERSION_2 = {"version", "built_by", "weights", "members"}
_MEMBER_FIELDS_OF_VERSION_2 = {"name", "signing_key", "sealing_key", "sealed_secret", "payee"}


class Member(Identity):
    """A party on the roster, with the copy of the consortium secret that only its key opens."""

    sealed_secret: Hex
    payee: Name | None = None  # from version 2, and the rest from version 3
    shares_payee: bool = False  # whether it is meant that another member has the same account
    patients: int | None = Field(default=None, ge=1, le=MAX_ROWS)  # the agreed number
    former_keys: tuple[Hex32, ...] = ()  # its earlier signing keys, oldest first


class UnsignedRoster(Document):
    """All that a roster's builder signs.

    Attributes
    ----------
    built_by : str
        The member that drew the secret and signed the roster.
    weights : str or None
        The `weights_hash` of the only pretrained weights that the sites accept.
    ledger : str or None
        The public signing key of the consortium's ledger.
    former_ledgers : tuple of str
        The keys that signed that ledger before, oldest first.
    approvers : tuple of Identity
        Those who may approve a draft. If there are none, the members may.
    quorum : int
        How many of them must sign.
    renews : tuple of str
        The fingerprints of the rosters that this one follows, oldest first.
    members : tuple of Member
    """

    kind: Literal["drdv-fl roster"] = "drdv-fl roster"
    built_by: Name
    weights: Hex32 | None = None  # from version 2, and the next five from version 3
    ledger: Hex32 | None = None
    former_ledgers: tuple[Hex32, ...] = ()
    approvers: tuple[Identity, ...] = ()
    quorum: int = Field(default=1, ge=1)
    renews: tuple[Hex32, ...] = ()
    members: tuple[Member, ...]

    def signed_content(self) -> bytes:
        """The bytes that the builder signs and the fingerprint hashes. Stored rosters depend on every one of them."""
        terms = self.model_dump(mode="json", exclude={"signature"}, exclude_defaults=True)
        terms["members"].sort(key=lambda member: member["name"])
        # If a later version's term is added to an earlier version's file, its signature must fail.
        has_later_terms = terms.keys() - _FIELDS_OF_VERSION_2 or any(
            member.keys() - _MEMBER_FIELDS_OF_VERSION_2 for member in terms["members"]
        )
        if self.version == 3 or has_later_terms:
            return b"drdv-fl/3/roster\n" + json.dumps(terms, sort_keys=True).encode()
        rows = sorted([each.name, each.signing_key, each.sealing_key, each.sealed_secret] for each in self.members)
        payees = {member.name: member.payee for member in self.members if member.payee}
        if self.version == 1 and not (payees or self.weights):
            return b"drdv-fl/1/roster\n" + json.dumps(rows).encode()
        return b"drdv-fl/2/roster\n" + json.dumps([rows, payees, self.weights], sort_keys=True).encode()

    @property
    def signatories(self) -> tuple[Identity, ...]:
        """Those who may approve: the named approvers, or else the members."""
        return self.approvers or self.members

    def check_payees(self) -> None:
        """Raise InputError for a mistyped IBAN, or for members that have one account without saying that it is meant.

        Loading does not check this, since a stored roster must open whatever a later registry of IBANs says.
        """
        holders = defaultdict(list)
        for member in self.members:
            if member.payee:
                checked_payee(member.payee, f"The payee of {member.name!r}")
                holders[account_of(member.payee)].append(member)
        for members in holders.values():
            if len(members) > 1 and not all(member.shares_payee for member in members):
                raise InputError(
                    f"{[member.name for member in members]!r:.400} have the same payee, {members[0].payee!r}. If that "
                    "is meant, name each of them with --shared-payee when the roster is built or renewed."
                )


class Roster(UnsignedRoster):
    """A consortium's members and terms. A roster cannot be loaded or constructed unless its signature holds."""

    signature: Hex

    @model_validator(mode="after")
    def _is_intact(self) -> Self:
        check_members(self.members)
        builder = self.member(self.built_by)
        if builder is None or not builder.signed(bytes.fromhex(self.signature), self.signed_content()):
            raise ValueError(f"it was changed after {self.built_by!r} signed it")
        return self

    @property
    def fingerprint(self) -> str:
        """The content's SHA-256 in hexadecimal, which the file's layout and line endings do not change."""
        return hashlib.sha256(self.signed_content()).hexdigest()

    @property
    def consortium(self) -> str:
        """The fingerprint of the consortium's first roster, which no renewal changes."""
        return self.lineage[0]

    @property
    def lineage(self) -> tuple[str, ...]:
        """The fingerprints of the rosters that this one follows, and then its own."""
        return (*self.renews, self.fingerprint)

    @property
    def agreed_patients(self) -> dict[str, int]:
        """By name, the most patients that a member is paid for without a decision. Not every member has a number."""
        return {member.name: member.patients for member in self.members if member.patients}

    def member(self, name: str) -> Member | None:
        """The member with exactly this name, or None."""
        return next((member for member in self.members if member.name == name), None)

    def secret(self, key: PrivateKey) -> Secret:
        """Open the consortium secret with a member's key. Raises InputError for any other key."""
        member = self.member(key.name)
        if member is None or member.signing_key != key.public().signing_key:
            raise InputError(f"The key of {key.name!r} is not on the roster.")
        return key.unseal(bytes.fromhex(member.sealed_secret))


def identities(roster: Roster | None, seed: int) -> Callable[[str], Identity | None]:
    """A function from a party's name to the public key that must have signed its reply.

    With a roster, the function returns None for a name that is not on it. Without one, it derives the key that a
    rehearsal with this `seed` gives to that name.
    """
    if roster:
        return roster.member
    return lambda name: PrivateKey.for_rehearsal(name, Secret.for_rehearsal(seed)).public()


def check_members(members: Sequence[Identity]) -> None:
    """Raise InputError for too few or too many members, or if two share a name or a key."""
    if len(members) < 2:
        raise InputError(f"A roster needs at least two members, got {len(members)}.")
    check_party_count(len(members))
    check_distinct(members, "member", str.casefold)


def check_distinct(holders: Sequence[Identity], role: str, spelling: Callable[[str], str]) -> None:
    """Raise InputError if two `holders` have one key, or names to which `spelling` gives one form."""
    names = Counter(spelling(holder.name) for holder in holders)
    keys = Counter(holder.signing_key for holder in holders)
    duplicates = [each.name for each in holders if names[spelling(each.name)] > 1 or keys[each.signing_key] > 1]
    if duplicates:
        raise InputError(f"Each {role} needs a name and a key of its own, but these share one: {duplicates}.")
