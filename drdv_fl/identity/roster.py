"""The roster: the members, their public keys, and the consortium secret sealed to each of them."""

import hashlib
import json
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Self

from pydantic import model_validator

from drdv_fl.errors import InputError
from drdv_fl.files import PathLike
from drdv_fl.identity.documents import Document, Hex, Name
from drdv_fl.identity.keys import Identity, PrivateKey, PublicKey
from drdv_fl.identity.secret import Secret
from drdv_fl.limits import check_party_count


class Member(Identity):
    sealed_secret: Hex


class Roster(Document):
    kind: Literal["drdv-fl roster"] = "drdv-fl roster"
    built_by: Name
    signature: Hex
    members: tuple[Member, ...]

    @model_validator(mode="after")
    def _is_intact(self) -> Self:
        _check_members(self.members)
        builder = self.member(self.built_by)
        if builder is None or not builder.signed(bytes.fromhex(self.signature), _statement(self.members)):
            raise ValueError(f"it was changed after {self.built_by!r} signed it")
        return self

    @property
    def fingerprint(self) -> str:
        """A hash of the content, which the file's layout and line endings do not change."""
        return hashlib.sha256(_statement(self.members)).hexdigest()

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


def create_roster(path: PathLike, *, key: PathLike, members: Iterable[PathLike]) -> str:
    """Draw a consortium secret, seal it to every member, and write the signed roster to `path`.

    Parameters
    ----------
    key : path
        The private key of the member that builds the roster. The server's operator must not be that member,
        since the builder sees the secret.
    members : paths
        Every member's public key file, the builder's included.

    Returns
    -------
    str
        The roster's fingerprint, for the members to compare by another channel.
    """
    builder = PrivateKey.load(key)
    publics = [PublicKey.load(member) for member in members]
    _check_members(publics)
    if builder.public() not in publics:
        raise InputError(f"Only a member may build the roster, and the key of {builder.name!r} is not in members.")
    secret = Secret(secrets.token_bytes(32))
    sealed = tuple(
        Member(**public.model_dump(exclude={"kind", "version"}), sealed_secret=public.seal(secret).hex())
        for public in sorted(publics, key=lambda public: public.name)
    )
    signature = builder.sign(_statement(sealed)).hex()
    roster = Roster(version=1, built_by=builder.name, signature=signature, members=sealed)
    roster.save(path)
    return roster.fingerprint


def _check_members(members: Sequence[Identity]) -> None:
    if len(members) < 2:
        raise InputError(f"A roster needs at least two members, got {len(members)}.")
    check_party_count(len(members))
    names, keys = Counter(m.name.casefold() for m in members), Counter(m.signing_key for m in members)
    if twins := [m.name for m in members if names[m.name.casefold()] > 1 or keys[m.signing_key] > 1]:
        raise InputError(f"Each member needs a name and a key of its own, but these share one: {twins}.")


def _statement(members: Iterable[Member]) -> bytes:
    rows = sorted([m.name, m.signing_key, m.sealing_key, m.sealed_secret] for m in members)
    return b"drdv-fl/1/roster\n" + json.dumps(rows).encode()
