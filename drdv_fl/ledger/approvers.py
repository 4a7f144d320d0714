"""Who may change the roster in force, and who may approve: signatures by keys that the ledger's holder lacks."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from drdv_fl.definitions.errors import InputError
from drdv_fl.identity.keys import Identity, PrivateKey
from drdv_fl.identity.roster import Roster
from drdv_fl.storage.documents import Document, Hex, Hex32, Name, read_toml
from drdv_fl.storage.files import PathLike


class Signature(Document):
    """An approver's consent to one draft. It signs the draft's hash, and so every entry up to it."""

    kind: Literal["drdv-fl signature"] = "drdv-fl signature"
    version: Literal[1]
    name: Name
    entry: int
    signing_key: Hex32
    signature: Hex

    @classmethod
    def of(cls, key: PrivateKey, entry: int, digest: str) -> "Signature":
        """The consent of `key` to the draft with that number and hash."""
        signature = key.sign(_statement(digest)).hex()
        return cls(version=1, name=key.name, entry=entry, signing_key=key.public().signing_key, signature=signature)


def load_signer(path: PathLike) -> Signature | PrivateKey:
    """What an approver handed over: its signature, or its private key to sign with now."""
    try:
        content = read_toml(Path(path).expanduser())
        return PrivateKey.parse(content) if "private_key" in content else Signature.parse(content)
    except InputError as error:
        raise InputError(f"Cannot use {str(path)!r} as an approver's private key or signature: {error}") from None


def approver_of(roster: Roster, signature: Signature) -> Identity:
    """The approver whose key made `signature`. Raises InputError if that key may not approve."""
    for approver in roster.signatories:
        if approver.signing_key == signature.signing_key:
            return approver
    raise InputError(f"The key of {signature.name!r} may not approve. {_who_may(roster)}")


def by_approver(signers: Iterable[Signature | PrivateKey], roster: Roster, entry: int, digest: str) -> dict[str, str]:
    """Each signer's signature of that draft, by its name on the `roster`."""
    found = {}
    for signer in signers:
        signature = Signature.of(signer, entry, digest) if isinstance(signer, PrivateKey) else signer
        if signature.entry != entry:
            raise InputError(f"{signature.name!r} signed entry {signature.entry}, and not entry {entry}.")
        found[approver_of(roster, signature).name] = signature.signature
    return found


def check_signatures(signatures: Mapping[str, str], roster: Roster, digest: str) -> None:
    """Raise InputError unless enough of the roster's approvers, and nobody else, signed the draft with that hash."""
    approvers = {approver.name: approver for approver in roster.signatories}
    for name, signature in signatures.items():
        if name not in approvers or not approvers[name].signed(bytes.fromhex(signature), _statement(digest)):
            raise InputError(f"The signature of {name!r} is not an approver's signature of this draft.")
    signed = len({approvers[name].signing_key for name in signatures})
    if signed < roster.quorum:
        raise InputError(
            f"{roster.quorum} must sign this approval with a key of their own (--signer, or signers=), and {signed} "
            f"did. {_who_may(roster)}"
        )


def takes_over(new: Roster, current: Roster | None, earlier: Iterable[str]) -> bool:
    """Whether `new` comes into force after `current`. One of the `earlier` fingerprints, or an ancestor, does not.

    Raises InputError unless a member of the current roster built it, since it would choose the approvers.
    """
    if current is None:
        return True
    if new.fingerprint in (*earlier, *current.renews):
        return False
    builder = new.member(new.built_by)
    if builder is None or builder.signing_key not in {member.signing_key for member in current.members}:
        raise InputError(
            f"{new.built_by!r} built this roster, with a key that is not on the ledger's roster, "
            f"{current.fingerprint[:16]}. Have a member of that one renew it."
        )
    return True


def _who_may(roster: Roster) -> str:
    if roster.approvers:
        return f"The roster's approvers are {[approver.name for approver in roster.approvers]!r:.400}."
    return "The roster names no approvers, so its members approve."


def _statement(digest: str) -> bytes:
    return f"drdv-fl/1/approval\n{digest}".encode()
