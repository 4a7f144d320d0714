"""The roster: the members, their public keys, and the consortium secret sealed to each of them."""

import hashlib
import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Literal, Self

from pydantic import Field, model_validator

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import MAX_ROWS, check_party_count
from drdv_fl.definitions.spelling import folded
from drdv_fl.identity.keys import Identity, PrivateKey, PublicKey
from drdv_fl.identity.secret import Secret
from drdv_fl.storage.documents import Document, Hex, Hex32, Name
from drdv_fl.storage.files import PathLike


class Member(Identity):
    """A party on the roster, with the copy of the consortium secret that only its key opens."""

    sealed_secret: Hex
    payee: Name | None = None  # from version 2
    patients: int | None = Field(default=None, ge=1, le=MAX_ROWS)  # the agreed number, from version 3


class Roster(Document):
    """A consortium's members. A roster cannot be loaded or constructed unless its signature holds.

    Attributes
    ----------
    built_by : str
        The member that drew the secret and signed the roster.
    signature : str
        That member's signature of the members and the weights, in hexadecimal.
    weights : str or None
        The `weights_hash` of the only pretrained weights that the sites accept.
    members : tuple of Member
    """

    kind: Literal["drdv-fl roster"] = "drdv-fl roster"
    built_by: Name
    signature: Hex
    weights: Hex32 | None = None  # from version 2
    members: tuple[Member, ...]

    @model_validator(mode="after")
    def _is_intact(self) -> Self:
        _check_members(self.members)
        builder = self.member(self.built_by)
        content = _signed_content(self.version, self.members, self.weights)
        if builder is None or not builder.signed(bytes.fromhex(self.signature), content):
            raise ValueError(f"it was changed after {self.built_by!r} signed it")
        return self

    @property
    def fingerprint(self) -> str:
        """The content's SHA-256 in hexadecimal, which the file's layout and line endings do not change."""
        return hashlib.sha256(_signed_content(self.version, self.members, self.weights)).hexdigest()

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


def create_roster(
    path: PathLike,
    *,
    key: PathLike,
    members: Iterable[PathLike],
    weights: str | None = None,
    patients: Mapping[str, int] | None = None,
) -> str:
    """Draw a consortium secret, seal it to every member, and write the signed roster to `path`.

    Parameters
    ----------
    path : path
        A new file. An existing one is never replaced.
    key : path
        The private key of the member that builds the roster. The server's operator must not be that member,
        since the builder sees the secret.
    members : paths
        Every member's public key file, the builder's included.
    weights : str or None
        The `weights_hash` of a model with pretrained weights. A site uses no others.
    patients : mapping or None
        By name, a member's agreed number of patients. Its pay for any more is held.

    Returns
    -------
    str
        The roster's fingerprint, for the members to compare by another channel.
    """
    builder = PrivateKey.load(key)
    public_keys = [PublicKey.load(member) for member in members]
    return _build(path, builder, public_keys, weights, patients or {})


def renew_roster(
    old: PathLike,
    path: PathLike,
    *,
    key: PathLike,
    add: Iterable[PathLike] = (),
    remove: Iterable[str] = (),
    weights: str | None = None,
    patients: Mapping[str, int] | None = None,
) -> str:
    """Write a roster that follows `old`, with a new secret that the members who leave do not know.

    Parameters
    ----------
    old : path
        The current roster.
    path : path
        A new file. An existing one is never replaced.
    key : path
        The private key of a member of both rosters.
    add : paths
        The public key files of those who join.
    remove : iterable of str
        The names of those who leave. To replace a member's key, remove its name and add the new key.
    weights : str or None
        A `weights_hash` to pin. With None, that of the old roster carries over.
    patients : mapping or None
        By name, a member's new agreed number of patients. The others' carry over.

    Returns
    -------
    str
        The new roster's fingerprint, for the members to compare by another channel.
    """
    roster = Roster.load(old)
    builder = PrivateKey.load(key)
    roster.secret(builder)  # raises unless the builder is a member of the old roster
    leaving = set(remove)
    unknown = leaving - {member.name for member in roster.members}
    if unknown:
        raise InputError(f"{str(old)!r} has no member {min(unknown)!r}.")
    staying = [member for member in roster.members if member.name not in leaving]
    joining = [PublicKey.load(member) for member in add]
    members: list[Member | PublicKey] = [*staying, *joining]
    names = {member.name for member in members}
    agreed = {name: count for name, count in roster.agreed_patients.items() if name in names}
    return _build(path, builder, members, weights or roster.weights, agreed | dict(patients or {}))


def _build(
    path: PathLike,
    builder: PrivateKey,
    members: Sequence[Member | PublicKey],
    weights: str | None,
    patients: Mapping[str, int],
) -> str:
    """Write a roster with a new secret, and return its fingerprint."""
    _check_members(members)
    if builder.public().identity() not in [member.identity() for member in members]:
        raise InputError(f"Only a member may build the roster, and the key of {builder.name!r} is not in members.")
    if weights is not None:
        weights = weights.strip().lower()
        if not re.fullmatch("[0-9a-f]{64}", weights):
            raise InputError(f"weights must be a hash of 64 hexadecimal digits, got {weights!r:.80}.")
    agreed = _agreed_by_member(patients, members)
    secret = Secret(secrets.token_bytes(32))
    by_name = sorted(members, key=lambda member: member.name)
    sealed = tuple(_with_sealed_secret(member, secret, agreed.get(member.name)) for member in by_name)
    signature = builder.sign(_signed_content(version=3, members=sealed, weights=weights))
    roster = Roster(version=3, built_by=builder.name, signature=signature.hex(), weights=weights, members=sealed)
    roster.save(path)
    return roster.fingerprint


def _agreed_by_member(patients: Mapping[str, int], members: Sequence[Identity]) -> dict[str, int]:
    """The agreed numbers under the members' own spellings of their names."""
    names = {folded(member.name): member.name for member in members}
    for name, count in patients.items():
        if folded(name) not in names:
            raise InputError(f"A number of patients is given for {name!r:.120}, which is not a member.")
        if not (isinstance(count, Integral) and 1 <= count <= MAX_ROWS):
            raise InputError(f"The patients of {name!r} must be a whole number, at least 1, got {count!r:.40}.")
    return {names[folded(name)]: int(count) for name, count in patients.items()}


def _with_sealed_secret(member: Member | PublicKey, secret: Secret, patients: int | None) -> Member:
    sealed = member.seal(secret).hex()
    return Member(**dict(member.identity()), payee=member.payee, patients=patients, sealed_secret=sealed)


def _check_members(members: Sequence[Identity]) -> None:
    if len(members) < 2:
        raise InputError(f"A roster needs at least two members, got {len(members)}.")
    check_party_count(len(members))
    names = Counter(member.name.casefold() for member in members)
    keys = Counter(member.signing_key for member in members)
    duplicates = [
        member.name for member in members if names[member.name.casefold()] > 1 or keys[member.signing_key] > 1
    ]
    if duplicates:
        raise InputError(f"Each member needs a name and a key of its own, but these share one: {duplicates}.")


def _signed_content(version: int, members: Sequence[Member], weights: str | None) -> bytes:
    """The bytes that the builder signs and the fingerprint hashes. Stored rosters depend on every one of them."""
    rows = sorted([member.name, member.signing_key, member.sealing_key, member.sealed_secret] for member in members)
    payees = {member.name: member.payee for member in members if member.payee}
    patients = {member.name: member.patients for member in members if member.patients}
    # If a later version's term is added to an earlier version's file, its signature must fail.
    if version == 3 or patients:
        terms = {"members": rows, "payees": payees, "weights": weights, "patients": patients}
        return b"drdv-fl/3/roster\n" + json.dumps(terms, sort_keys=True).encode()
    if version == 1 and not (payees or weights):
        return b"drdv-fl/1/roster\n" + json.dumps(rows).encode()
    return b"drdv-fl/2/roster\n" + json.dumps([rows, payees, weights], sort_keys=True).encode()
