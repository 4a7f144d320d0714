"""The roster: the members, their public keys, and the consortium secret sealed to each of them."""

import hashlib
import json
import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Self

from pydantic import model_validator

from drdv_fl.definitions.errors import InputError
from drdv_fl.definitions.limits import check_party_count
from drdv_fl.identity.keys import Identity, PrivateKey, PublicKey
from drdv_fl.identity.secret import Secret
from drdv_fl.storage.documents import Document, Hex, Hex32, Name
from drdv_fl.storage.files import PathLike


class Member(Identity):
    sealed_secret: Hex
    payee: Name | None = None  # from version 2


class Roster(Document):
    kind: Literal["drdv-fl roster"] = "drdv-fl roster"
    built_by: Name
    signature: Hex
    weights: Hex32 | None = None  # from version 2
    members: tuple[Member, ...]

    @model_validator(mode="after")
    def _is_intact(self) -> Self:
        _check_members(self.members)
        builder = self.member(self.built_by)
        if builder is None or not builder.signed(
            bytes.fromhex(self.signature), _statement(self.version, self.members, self.weights)
        ):
            raise ValueError(f"it was changed after {self.built_by!r} signed it")
        return self

    @property
    def fingerprint(self) -> str:
        """A hash of the content, which the file's layout and line endings do not change."""
        return hashlib.sha256(_statement(self.version, self.members, self.weights)).hexdigest()

    def member(self, name: str) -> Member | None:
        return next((member for member in self.members if member.name == name), None)

    def secret(self, key: PrivateKey) -> Secret:
        member = self.member(key.name)
        if member is None or member.signing_key != key.public().signing_key:
            raise InputError(f"The key of {key.name!r} is not on the roster.")
        return key.unseal(bytes.fromhex(member.sealed_secret))


def identities(roster: Roster | None, seed: int) -> Callable[[str], Identity | None]:
    """From a name to the public key that must have signed for it: the roster's, or else a rehearsal's."""
    if roster:
        return roster.member
    return lambda name: PrivateKey.for_rehearsal(name, Secret.for_rehearsal(seed)).public()


def create_roster(path: PathLike, *, key: PathLike, members: Iterable[PathLike], weights: str | None = None) -> str:
    """Draw a consortium secret, seal it to every member, and write the signed roster to `path`.

    Parameters
    ----------
    key : path
        The private key of the member that builds the roster. The server's operator must not be that member,
        since the builder sees the secret.
    members : paths
        Every member's public key file, the builder's included.
    weights : str or None
        The `weights_hash` of a model with pretrained weights. A site uses no others.

    Returns
    -------
    str
        The roster's fingerprint, for the members to compare by another channel.
    """
    return _build(path, PrivateKey.load(key), [PublicKey.load(member) for member in members], weights)


def renew_roster(
    old: PathLike,
    path: PathLike,
    *,
    key: PathLike,
    add: Iterable[PathLike] = (),
    remove: Iterable[str] = (),
    weights: str | None = None,
) -> str:
    """As `create_roster`, from the members of the roster `old`, with a new secret that those removed do not know.

    `add` holds public key files and `remove` names. To replace a member's key, give both. Pinned weights carry over,
    unless `weights` replaces them.
    """
    roster, builder, leaving = Roster.load(old), PrivateKey.load(key), set(remove)
    roster.secret(builder)
    if unknown := sorted(leaving - {member.name for member in roster.members}):
        raise InputError(f"{str(old)!r} has no member {unknown[0]!r}.")
    staying = [member for member in roster.members if member.name not in leaving]
    return _build(path, builder, [*staying, *map(PublicKey.load, add)], weights or roster.weights)


def _build(path: PathLike, builder: PrivateKey, members: Sequence[Member | PublicKey], weights: str | None) -> str:
    _check_members(members)
    if builder.public().identity() not in [member.identity() for member in members]:
        raise InputError(f"Only a member may build the roster, and the key of {builder.name!r} is not in members.")
    if weights is not None and not re.fullmatch("[0-9a-f]{64}", weights := weights.strip().lower()):
        raise InputError(f"weights must be a hash of 64 hexadecimal digits, got {weights!r:.80}.")
    secret = Secret(secrets.token_bytes(32))
    sealed = tuple(
        Member(**dict(member.identity()), payee=member.payee, sealed_secret=member.seal(secret).hex())
        for member in sorted(members, key=lambda member: member.name)
    )
    signature = builder.sign(_statement(2, sealed, weights)).hex()
    roster = Roster(version=2, built_by=builder.name, signature=signature, weights=weights, members=sealed)
    roster.save(path)
    return roster.fingerprint


def _check_members(members: Sequence[Identity]) -> None:
    if len(members) < 2:
        raise InputError(f"A roster needs at least two members, got {len(members)}.")
    check_party_count(len(members))
    names, keys = Counter(m.name.casefold() for m in members), Counter(m.signing_key for m in members)
    if twins := [m.name for m in members if names[m.name.casefold()] > 1 or keys[m.signing_key] > 1]:
        raise InputError(f"Each member needs a name and a key of its own, but these share one: {twins}.")


def _statement(version: int, members: Sequence[Member], weights: str | None) -> bytes:
    rows = sorted([m.name, m.signing_key, m.sealing_key, m.sealed_secret] for m in members)
    payees = {m.name: m.payee for m in members if m.payee}
    if version == 1 and not (payees or weights):
        return b"drdv-fl/1/roster\n" + json.dumps(rows).encode()
    return b"drdv-fl/2/roster\n" + json.dumps([rows, payees, weights], sort_keys=True).encode()
